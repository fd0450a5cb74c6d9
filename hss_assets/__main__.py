import sys

from hss_assets.cli.main import main

sys.exit(main())
