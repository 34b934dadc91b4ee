# ctest reads this as it starts, and every test inherits the variables.

# Most of a test's time is in the reference, on one thread, so `ctest --parallel` is what fills the
# cores. `core_tests.threads` sets its own counts.
if(NOT DEFINED ENV{OMP_NUM_THREADS})
  set(ENV{OMP_NUM_THREADS} 1)
endif()
# Tests that run side by side must neither be bound to the same cores nor spin on them.
set(ENV{OMP_PROC_BIND} false)
set(ENV{OMP_WAIT_POLICY} passive)
