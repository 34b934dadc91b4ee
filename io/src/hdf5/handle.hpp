// Ownership of HDF5 identifiers, and HDF5's failures as exceptions.
#pragma once

#include <hdf5.h>

#include <string>
#include <type_traits>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/numbers.hpp"

namespace voxfuse::io::detail {

/// While one lives, HDF5 prints no error stacks. The program's own handler comes back afterwards.
class QuietHdf5 {
 public:
  QuietHdf5() {
    H5Eget_auto2(H5E_DEFAULT, &handler_, &handler_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  QuietHdf5(const QuietHdf5&) = delete;
  QuietHdf5& operator=(const QuietHdf5&) = delete;
  ~QuietHdf5() { H5Eset_auto2(H5E_DEFAULT, handler_, handler_data_); }

 private:
  H5E_auto2_t handler_ = nullptr;
  void* handler_data_ = nullptr;
};

/// Owns an identifier of any kind, which copies share. A negative one, from a failed call, is
/// empty.
class Handle {
 public:
  explicit Handle(hid_t id = H5I_INVALID_HID) noexcept : id_(id) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle(const Handle& other) noexcept : id_(other.id_) {
    if (id_ >= 0) H5Iinc_ref(id_);
  }
  Handle& operator=(Handle other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (id_ < 0) return;
    const QuietHdf5 quiet;
    H5Idec_ref(id_);
  }

  [[nodiscard]] hid_t id() const noexcept { return id_; }
  explicit operator bool() const noexcept { return id_ >= 0; }
  hid_t release() noexcept { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_;
};

/// The innermost cause of the last HDF5 call's failure, in one line.
[[nodiscard]] std::string last_hdf5_error();
/// Whether that is a record in a format that this HDF5 does not know yet, or a lack of memory.
[[nodiscard]] bool last_hdf5_error_is_newer_format();
[[nodiscard]] bool last_hdf5_error_is_shortage();

inline constexpr const char* unreadable = "cannot be read";

/// Passes on the result of an HDF5 call, or throws "`what`: `problem`: cause".
template <class Result>
Result checked(Result result, const std::string& what, const char* problem) {
  if (result < 0) throw Error(what, problem + (": " + last_hdf5_error()));
  return result;
}

template <class T>
[[nodiscard]] hid_t native_type() {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>);
  return std::is_same_v<T, float> ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

/// In this machine's byte order. Empty if HDF5 fails.
[[nodiscard]] Handle make_type(StoredType type);

/// Integers, floats, and the enum that h5py stores booleans as.
[[nodiscard]] bool holds_numbers(hid_t type);

/// As "float32", "uint8", "string" or "compound".
[[nodiscard]] std::string type_name(hid_t type);

}  // namespace voxfuse::io::detail
