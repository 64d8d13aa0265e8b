name: test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # Some tests upgrade from an earlier release.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make archive
      - run: RAYKUEUE_TEST_ARCHIVE=$(realpath dist/*.tar.gz) make test

  e2e:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          # The newest, and the oldest that are fully supported.
          - {kueue: v0.19.2, api: v1beta2, kuberay: v1.7.0, ray: 2.58.2}
          - {kueue: v0.14.8, api: v1beta1, kuberay: v1.3.2, ray: 2.46.0}
    env:
      RAYKUEUE_E2E_KUEUE_API: ${{ matrix.api }}
      RAYKUEUE_E2E_RAY_IMAGE: rayproject/ray:${{ matrix.ray }}
      KUEUE: ${{ matrix.kueue }}
      KUBERAY: ${{ matrix.kuberay }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: helm/kind-action@v1
        with:
          cluster_name: kind
      - name: Install KubeRay and Kueue
        run: |
          kubectl create -k "github.com/ray-project/kuberay/ray-operator/config/default?ref=$KUBERAY"
          kubectl apply --server-side -f "https://github.com/kubernetes-sigs/kueue/releases/download/$KUEUE/manifests.yaml"
          kubectl wait deployment --all -A --for=condition=Available --timeout=5m
      - name: Load the images
        run: |
          make image IMAGE=raykueue:e2e
          docker pull "$RAYKUEUE_E2E_RAY_IMAGE"
          kind load docker-image raykueue:e2e "$RAYKUEUE_E2E_RAY_IMAGE"
      - run: make e2e IMAGE=raykueue:e2e
