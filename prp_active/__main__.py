import sys

from prp_active.cli import main

sys.exit(main())
