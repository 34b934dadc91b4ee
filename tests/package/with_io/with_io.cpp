// Writes tensor.h5 through the installed voxfuse::io, and reads it back.
#include <Kokkos_Core.hpp>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <voxfuse/io/hdf5.hpp>

int main(int argc, char** argv) {
  using Matrix = Kokkos::View<float**, Kokkos::HostSpace>;
  try {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    const Matrix ones("ones", 2, 3);
    Kokkos::deep_copy(ones, 1.0F);
    voxfuse::io::write("tensor.h5", {{"/ones", ones}});
    const auto read = voxfuse::io::read<Matrix>("tensor.h5", "/ones");
    return read.size() == ones.size() && read(1, 2) == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
