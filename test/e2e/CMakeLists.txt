# Tests that set no tracking mode take the caller's. To look for writes that the pass misses:
#
#   SNAPSHOT_TRACKING=verify scripts/test -L e2e

set(slow test_kills.py test_races.py test_recovery.py test_sizes.py)
file(GLOB quick CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
list(REMOVE_ITEM quick ${slow})
snapshot_add_pytest(${slow} COST 60 TIMEOUT 1800)
snapshot_add_pytest(${quick})
