// Gets from a container, a smart pointer or an enum to the objects that it holds. What is not there
// at a hit, such as an element past the end, is unknown.
#pragma once

#include <optional>

#include "expr/compile/operand.h"
#include "symbolizer/values/objects/object.h"
#include "symbolizer/values/types/library_types.h"
#include "symbolizer/values/types/variants.h"

namespace pmud {

struct Sequence {
  Term address;
  Term count;
};

Sequence SequenceIn(const Object& container, const SequenceLayout& layout, OpBuilder& ops);

// Returns the type of a blob of the elements, if they are text or plain numbers.
std::optional<pb::Field> BlobTypeOf(const SequenceLayout& layout);

Object ElementOfSequence(const Object& container, const SequenceLayout& layout, Term index,
                         OpBuilder& ops);

// Returns a term that is 0 if it is empty.
Term PresenceIn(const Object& holder, const HolderLayout& layout, OpBuilder& ops);
Object HeldBy(const Object& holder, const HolderLayout& layout, OpBuilder& ops);

// Returns a term that equals the tag of the variant that it holds, if that variant has one.
Term TagIn(const Object& choice, const VariantLayout& layout, OpBuilder& ops);
// Returns the same as a number whose enumerators are the variants.
Number VariantIn(const Object& choice, const VariantLayout& layout, OpBuilder& ops);
pb::Field VariantTypeOf(const VariantLayout& layout);
// Returns the variant's one member if it is a tuple of one, and otherwise a struct of them all.
Object DataOf(const Object& choice, const Variant& variant, OpBuilder& ops);

// Finds what `whole.name` means if `whole` is an enum. Returns nothing if no variant has the name.
std::optional<Object> VariantNamed(const Object& choice, const VariantLayout& layout,
                                   std::string_view name, OpBuilder& ops);

// A std::array stands for the array in it. Any other object is returned as it is.
Object WithoutWrapper(const Object& object, OpBuilder& ops);

}  // namespace pmud
