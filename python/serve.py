"""The worker for Python kernels. ulpgate starts it; its folder holds the package of the same build."""

import sys

from ulpgate._worker.serve import main

sys.exit(main(*sys.argv[1:]))
