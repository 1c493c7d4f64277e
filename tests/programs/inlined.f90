! A procedure of a module that is inlined into another.
module sums
  private
  public total
  integer, volatile :: sink
contains
  subroutine add(n)
    integer, value :: n
    sink = sink + n
  end subroutine

  subroutine total(n)
    integer :: n
    call add(n)
    call add(2 * n)
  end subroutine
end module

program inlined
  use sums
  call total(command_argument_count() + 1)
end program
