#include "symbolizer/values/objects/arrays.h"

#include <vector>

namespace pmud {
namespace {

constexpr size_t kMaxDimensions = 32;

struct Dimension {
  int64_t first = 0;
  std::optional<uint64_t> count;  // unset if it has no declared end
  uint64_t stride_bytes = 0;
  std::optional<uint64_t> declared_stride_bits;
};

struct Shape {
  std::vector<Dimension> dimensions;  // in the order in which the source indexes them
  bool is_column_major = false;
};

// Returns nothing if the entry lacks the attribute, and fails if that is not a constant.
Result<std::optional<uint64_t>> ConstantOf(Dwarf_Die& die, unsigned name) {
  const std::optional<Dwarf_Word> number = NumberOf(die, name);
  if (number || dwarf_hasattr_integrate(&die, name) == 0) return number;
  return Fail(
      "this array's bounds are known only at run time, and pmud does not follow them. Read it as "
      "memory, with a TYPE such as :s32[N].");
}

Result<std::optional<uint64_t>> StrideBitsOf(Dwarf_Die& die) {
  PMUD_ASSIGN(const std::optional<uint64_t> bytes, ConstantOf(die, DW_AT_byte_stride));
  if (bytes) return std::optional(8 * *bytes);
  return ConstantOf(die, DW_AT_bit_stride);
}

Result<Dimension> DimensionOf(Dwarf_Die range, const SourceType& array) {
  if (dwarf_tag(&range) != DW_TAG_subrange_type)
    return Fail("pmud cannot follow this array's index type. Read it as memory, with a TYPE.");
  Dimension dimension;
  PMUD_ASSIGN(const std::optional<uint64_t> first, ConstantOf(range, DW_AT_lower_bound));
  PMUD_ASSIGN(const std::optional<uint64_t> last, ConstantOf(range, DW_AT_upper_bound));
  PMUD_ASSIGN(dimension.count, ConstantOf(range, DW_AT_count));
  PMUD_ASSIGN(dimension.declared_stride_bits, StrideBitsOf(range));
  dimension.first = static_cast<int64_t>(first.value_or(array.counts_from_one() ? 1 : 0));
  if (last) {
    const bool is_empty = static_cast<int64_t>(*last) < dimension.first;
    dimension.count = is_empty ? 0 : *last - dimension.first + 1;
  }
  return dimension;
}

// Works outward from the dimension whose elements are next to each other in memory.
Result<> SetStrides(Shape& shape, uint64_t element_bytes) {
  uint64_t stride = element_bytes;
  bool knows_stride = element_bytes != 0;
  const size_t count = shape.dimensions.size();
  for (size_t i = 0; i < count; ++i) {
    Dimension& dimension = shape.dimensions[shape.is_column_major ? i : count - 1 - i];
    if (!knows_stride)
      return Fail("the size of this array's elements is unknown. Read it as memory, with a TYPE.");
    if (dimension.declared_stride_bits.value_or(8 * stride) != 8 * stride)
      return Fail("this array is packed or has gaps. Read it as memory, with a TYPE.");
    dimension.stride_bytes = stride;
    knows_stride = dimension.count.has_value();
    stride *= dimension.count.value_or(0);
  }
  return Ok{};
}

std::vector<Dwarf_Die> IndexRangesOf(Dwarf_Die array_type) {
  std::vector<Dwarf_Die> ranges;
  ForEachChild(array_type, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subrange_type || tag == DW_TAG_enumeration_type ||
        tag == DW_TAG_generic_subrange) {
      ranges.push_back(child);
    }
  });
  return ranges;
}

Result<Shape> ShapeOf(const Object& array) {
  PMUD_TRY(CheckHasNoDescriptor(array.type));
  Dwarf_Die die = array.type.Definition().value_or(Dwarf_Die());
  const std::vector<Dwarf_Die> ranges = IndexRangesOf(die);
  if (ranges.size() <= array.indexes || ranges.size() > kMaxDimensions)
    return Fail("the debug info does not give this array's bounds. Read it with a TYPE.");
  Shape shape;
  for (const Dwarf_Die& range : ranges) {
    PMUD_ASSIGN(const Dimension dimension, DimensionOf(range, array.type));
    shape.dimensions.push_back(dimension);
  }
  const Dwarf_Word default_order = array.type.is_of_fortran() ? DW_ORD_col_major : DW_ORD_row_major;
  shape.is_column_major = NumberOf(die, DW_AT_ordering).value_or(default_order) == DW_ORD_col_major;

  Dimension& innermost = shape.is_column_major ? shape.dimensions.front() : shape.dimensions.back();
  PMUD_ASSIGN(const std::optional<uint64_t> element_bits, StrideBitsOf(die));
  if (element_bits) innermost.declared_stride_bits = element_bits;
  PMUD_TRY(SetStrides(shape, array.type.Target().bytes()));

  // C programs declare [0], or [1] at a struct's end, for as many elements as they allocate.
  std::optional<uint64_t>& count = shape.dimensions.front().count;
  if (array.type.is_of_c_family() && (count == 0U || (count == 1U && array.may_extend)))
    count.reset();
  return shape;
}

Error OutOfBounds(int64_t index, const Dimension& dimension) {
  if (!dimension.count) {
    return Fail("the index {} is outside the array's bounds. It begins at {}.", index,
                dimension.first);
  }
  const auto last = static_cast<int64_t>(dimension.first + *dimension.count - 1);
  return Fail("the index {} is outside the array's declared bounds. Give one from {} to {}.", index,
              dimension.first, last);
}

}  // namespace

Result<> CheckHasNoDescriptor(const SourceType& type) {
  std::optional<Dwarf_Die> die = type.Definition();
  if (!die || dwarf_hasattr_integrate(&*die, DW_AT_data_location) == 0) return Ok{};
  return Fail(
      "this has a descriptor, which gives its place and bounds at run time, and pmud does not "
      "follow it. Probe a routine that declares it with a fixed shape.");
}

Result<ArrayExtent> ArrayExtentOf(const Object& array) {
  PMUD_ASSIGN(const Shape shape, ShapeOf(array));
  if (shape.is_column_major && array.indexes > 0) {
    return Fail("the elements with this index are not next to each other. Give all {} indexes.",
                shape.dimensions.size());
  }
  const Dimension& outermost =
      shape.is_column_major ? shape.dimensions.back() : shape.dimensions[array.indexes];
  ArrayExtent extent{shape.dimensions.size() - array.indexes};
  if (outermost.count) extent.bytes = *outermost.count * outermost.stride_bytes;
  return extent;
}

Result<Object> ElementOfArray(const Object& array, Term index, OpBuilder& ops) {
  PMUD_ASSIGN(const Shape shape, ShapeOf(array));
  const Dimension& dimension = shape.dimensions[array.indexes];
  // An index before the first one wraps around to a huge position, and so is over the limit too.
  const Term position = index.Plus(-static_cast<uint64_t>(dimension.first));
  const uint64_t limit = dimension.count.value_or(INT64_MAX);

  Object element{.type = array.type, .indexes = array.indexes + 1};
  if (element.indexes == shape.dimensions.size()) element = {.type = array.type.Target()};
  if (position.is_constant()) {
    if (static_cast<uint64_t>(position.offset) >= limit)
      return OutOfBounds(index.offset, dimension);
    element.storage = array.storage.From(position.offset * dimension.stride_bytes);
    return element;
  }
  const Term checked = ops.CheckBelow(position, Term::Constant(limit), pb::VALUE_OUT_OF_BOUNDS);
  const Term offset =
      ops.Apply(PMUD_CODE_MULTIPLY, checked, Term::Constant(dimension.stride_bytes));
  element.storage = Storage::InMemory(ops.Add(array.storage.AddressOf(ops), offset));
  return element;
}

}  // namespace pmud
