import sys

from quant._cli import main

sys.exit(main())
