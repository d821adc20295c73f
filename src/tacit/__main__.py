import sys

from tacit.cli import main

sys.exit(main())
