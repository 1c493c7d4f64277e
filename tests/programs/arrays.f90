! Passes arrays of each kind of shape. An element's digits are its indexes.
module shapes
contains
  subroutine fixed(line, around, table, open, i) bind(c)
    integer :: line(3), around(-2:1), table(2, 0:2), open(*), i
    line(1) = line(1) + 0 * (around(0) + table(1, 1) + open(1) + i)
  end subroutine

  subroutine varying(described, sized, n)
    integer :: described(:), n, sized(n:n + 2)
    described(1) = sized(n)
  end subroutine
end module

program arrays
  use shapes
  integer :: line(3) = [1, 2, 3], around(-2:1) = [-2, -1, 0, 1]
  integer :: table(2, 0:2) = reshape([10, 20, 11, 21, 12, 22], [2, 3])
  integer :: i
  do i = 0, 4
    call fixed(line, around, table, line, i)
  end do
  call varying(line, around, 5)
end program
