import sys

from tensorbench.main import main

sys.exit(main())
