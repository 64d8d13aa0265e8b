"""Rendering the chart. Run as a module, it writes the chart's version and install.yaml."""

import re
import subprocess
from pathlib import Path

import yaml

from raykueue import __version__
from raykueue.k8s import installation
from tests.support.sandbox.binaries import binary

ROOT = Path(__file__).parents[3]
CHART = ROOT / "manifests" / "chart"
INSTALL_YAML = ROOT / "manifests" / "install.yaml"


def render(*flags):
    command = [binary("helm"), "template", "raykueue", CHART, "--kube-version=1.34.0"]
    command += [f"--namespace={installation.NAMESPACE}", "--set=createNamespace=true", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def render_install_yaml():
    return "# Rendered from manifests/chart by `make manifests`. Edit the chart.\n" + render()


def with_version(chart_yaml):
    return re.sub(r"(?m)^(version|appVersion): .*", rf"\1: {__version__}", chart_yaml)


def objects_in(text):
    return [obj for obj in yaml.safe_load_all(text) if obj]


if __name__ == "__main__":
    (CHART / "Chart.yaml").write_text(with_version((CHART / "Chart.yaml").read_text()))
    INSTALL_YAML.write_text(render_install_yaml())
