// Calls generic functions directly, through func values and through an interface.
package main

type Stack[T any] struct{ items []T }

//go:noinline
func (s *Stack[T]) Push(item T) { s.items = append(s.items, item) }

//go:noinline
func (s Stack[T]) Len() int { return len(s.items) }

//go:noinline
func Map[T, U any](in []T, f func(T) U) (out []U) {
	for _, item := range in {
		out = append(out, f(item))
	}
	return out
}

//go:noinline
func note() { notes++ }

// The compiler may inline this one.
func Same[T any](value T) T {
	note()
	return value
}

// A tag is part of the type's name, brackets and all.
type tagged = struct {
	ids []int `json:"ids]"`
}

var (
	notes   int
	mapInts = Map[int, int]
	sameInt = Same[int]
	push    func(int)
	sized   interface{ Len() int }
)

func main() {
	// 3 calls of Map.
	Map([]int{1, 2}, func(n int) int { return n + 1 })
	Map([]string{"x"}, func(s string) int { return len(s) })
	mapInts([]int{3}, func(n int) int { return n })

	// 3 calls of Push.
	numbers, others := &Stack[int]{}, &Stack[tagged]{}
	numbers.Push(1)
	others.Push(tagged{})
	push = numbers.Push
	push(2)

	// 4 calls of Len.
	numbers.Len()
	others.Len()
	sized = numbers
	sized.Len()
	sized = *others
	sized.Len()

	// 3 calls of Same.
	Same(1)
	Same("x")
	sameInt(2)
}
