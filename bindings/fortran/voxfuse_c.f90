!> voxfuse.h as it is. Programs use the module `voxfuse`.
module voxfuse_c
  use, intrinsic :: iso_c_binding
  implicit none

  integer, parameter :: max_rank = 8
  integer(c_int), parameter :: float32 = 0, float64 = 1

  type, bind(c) :: c_array
    type(c_ptr) :: name = c_null_ptr, data = c_null_ptr
    integer(c_int) :: type = 0, rank = 0
    integer(c_int64_t) :: shape(max_rank) = 0, strides(max_rank) = 0
    type(c_ptr) :: axes = c_null_ptr
    integer(c_int) :: on_device = 0
  end type

  type, bind(c) :: c_options
    type(c_ptr) :: math = c_null_ptr, arithmetic = c_null_ptr, stream = c_null_ptr
    integer(c_int) :: on_ranks = 0
    integer(c_int64_t) :: communicator = 0, volume(3) = 0, start(3) = 0
    type(c_ptr) :: shares_weights_with = c_null_ptr, gradients_of = c_null_ptr
    integer(c_int) :: gradient_count = 0
  end type

  interface
    type(c_ptr) function voxfuse_error_message() bind(c)
      import
    end function

    integer(c_int) function voxfuse_model_load(file, model) bind(c)
      import
      character(kind=c_char), intent(in) :: file(*)
      type(c_ptr), intent(out) :: model
    end function

    integer(c_int) function voxfuse_model_parse(bytes, size, model) bind(c)
      import
      integer(c_int8_t), intent(in) :: bytes(*)
      integer(c_size_t), value :: size
      type(c_ptr), intent(out) :: model
    end function

    subroutine voxfuse_model_free(model) bind(c)
      import
      type(c_ptr), value :: model
    end subroutine

    integer(c_int) function voxfuse_network_create(model, inputs, count, options, network) bind(c)
      import
      type(c_ptr), value :: model
      type(c_array), intent(in) :: inputs(*)
      integer(c_int), value :: count
      type(c_options), intent(in) :: options
      type(c_ptr), intent(out) :: network
    end function

    integer(c_int) function voxfuse_plan_create(layer, arrays, count, options, network) bind(c)
      import
      character(kind=c_char), intent(in) :: layer(*)
      type(c_array), intent(in) :: arrays(*)
      integer(c_int), value :: count
      type(c_options), intent(in) :: options
      type(c_ptr), intent(out) :: network
    end function

    subroutine voxfuse_network_free(network) bind(c)
      import
      type(c_ptr), value :: network
    end subroutine

    integer(c_int) function voxfuse_network_run(network, inputs, input_count, outputs, &
                                                output_count) bind(c)
      import
      type(c_ptr), value :: network
      type(c_array), intent(in) :: inputs(*), outputs(*)
      integer(c_int), value :: input_count, output_count
    end function

    integer(c_int) function voxfuse_network_wait(network) bind(c)
      import
      type(c_ptr), value :: network
    end function

    integer(c_int) function voxfuse_network_set_weights(network, weights, count) bind(c)
      import
      type(c_ptr), value :: network
      type(c_array), intent(in) :: weights(*)
      integer(c_int), value :: count
    end function

    integer(c_int) function voxfuse_network_output_shape(network, name, rank, shape) bind(c)
      import
      type(c_ptr), value :: network
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), intent(out) :: rank
      integer(c_int64_t), intent(out) :: shape(max_rank)
    end function

    integer(c_int) function voxfuse_network_describe(network, text) bind(c)
      import
      type(c_ptr), value :: network
      type(c_ptr), intent(out) :: text
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  function from_c(pointer) result(text)
    type(c_ptr), intent(in) :: pointer
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)

    call c_f_pointer(pointer, letters, [strlen(pointer)])
    allocate (character(size(letters)) :: text)
    text = transfer(letters, text)
  end function

end module
