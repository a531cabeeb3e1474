"""Ultra-wideband ranging and tracking: three papers reproduced, and what does better."""

import time

__version__ = "0.3.0"

# Source saved after this moment may not be the code that is running, so the cache avoids it.
IMPORTED_AT_S = time.time()
