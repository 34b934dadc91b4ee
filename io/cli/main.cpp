#include <hdf5.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <csignal>
#include <iostream>

#include "commands.hpp"
#include "common/pending_file.hpp"
#include "hdf5/reading.hpp"
#include "ranks.hpp"

int main(int argc, char** argv) {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 1);  // or each thread takes 64 MB of what `ulimit -v` allows
#endif
  // After a failed write, HDF5's clean-up at exit can crash on the file that it could not close.
  H5dont_atexit();
  voxfuse::cli::ranks::join();  // before the handlers, as MPI sets its own
  // Past a limit on file size, let the write fail so that it is reported and the file removed.
  std::signal(SIGXFSZ, SIG_IGN);
  voxfuse::io::detail::remove_pending_file_on_signals();
  voxfuse::io::detail::exit_if_reading_breaks("voxfuse",
                                              static_cast<int>(voxfuse::cli::ExitStatus::refused));
  const int status = voxfuse::cli::run_program({argv + 1, argv + argc},
                                               {std::cout, std::cerr, isatty(STDERR_FILENO) != 0});
  voxfuse::cli::ranks::leave();
  return status;
}
