"""This is where the archive's program starts."""

import os
import sys

from kubectl_raykueue.main import main

# PyInstaller points this at its own libraries, which a credential plugin must not inherit.
if (own := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is None:
    os.environ.pop("LD_LIBRARY_PATH", None)
else:
    os.environ["LD_LIBRARY_PATH"] = own

if sys.argv[1:2] == ["__complete"]:
    from kubectl_raykueue.cli import completion

    del sys.argv[1]
    completion.main()
else:
    main()
