// Go and Rust give each instance of a generic function a symbol with its type arguments in it.
// People know the function by its name in the source, which has none:
//
//   main.(*Stack[go.shape.int]).Push   is an instance of  main.(*Stack).Push
//   <app::Stack<u8>>::map::<u64>       is an instance of  app::Stack::map
//   app::Stack<T>::map                 is too, under Rust's legacy mangling
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pmud {

// The names in the source that mean this function, other than `plain`, which is the symbol's own
// name once demangled. For most functions there are none.
std::vector<std::string> GenericNamesOf(std::string_view symbol, std::string_view plain);

// People also write the parameters, as in Stack<T>::push and Map[T, U], and Go's tracebacks have
// Map[...]. This returns such a name without them. It is empty for any other name, including one
// with a real type, which means only that instance.
std::string WithoutTypeParameters(std::string_view name);

// Returns any other name as it is.
std::string WithoutGoTypeArguments(std::string_view name);

}  // namespace pmud
