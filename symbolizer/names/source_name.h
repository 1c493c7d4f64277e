// From a symbol's name to the name in the source.
#pragma once

#include <string>
#include <string_view>

namespace pmud {

// What the compiler made of a function, told by a suffix such as ".isra.0".
enum class Piece {
  kWhole,  // the function or a specialised copy of it: a call enters here
  kPart,   // the function's rest, called from its head, which may be inlined elsewhere
  kCold,   // blocks that were moved away, as rarely run ones are, and are jumped to
};

struct SourceName {
  std::string plain;      // ns::Store::put
  std::string signature;  // ns::Store::put(int) const; empty unless the language has overloads
  Piece piece = Piece::kWhole;
  // The compiler made it from the function, and may have changed its parameters and its result.
  bool is_clone = false;
};

SourceName ToSourceName(std::string_view symbol);

// For a stack frame: the plain name, and ".cold" where offsets count from a cold piece.
std::string FrameName(std::string_view symbol);

bool IsMangled(std::string_view symbol);
bool IsRustSymbol(std::string_view symbol);
bool IsColdPiece(std::string_view symbol);
// The same for all pieces and copies of one function.
std::string_view WithoutPieceSuffix(std::string_view symbol);

}  // namespace pmud
