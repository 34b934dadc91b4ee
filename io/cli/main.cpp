#include <hdf5.h>

#include <csignal>
#include <iostream>

#include "commands.hpp"

int main(int argc, char** argv) {
  // After a failed write, HDF5's clean-up at exit can crash on the file that it could not close.
  H5dont_atexit();
  // Past a limit on file size, let the write fail so that it is reported and the file removed.
  std::signal(SIGXFSZ, SIG_IGN);
  return voxfuse::cli::run_program({argv + 1, argv + argc}, {std::cout, std::cerr});
}
