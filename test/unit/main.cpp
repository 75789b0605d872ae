#include <gtest/gtest.h>

#include <cstdlib>

int main(int argc, char** argv) {
  setenv("RC_PARAMS", "seed=1", 0);  // For a longer run: RC_PARAMS="seed=2 max_success=10000".
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
