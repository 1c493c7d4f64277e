// What pmud knows of one Go program's types at run time, to read what its interfaces hold.
//
// An interface points to a descriptor of its value's type. Any descriptor gives a name and a kind,
// but only the debug info has the members. So a few likely types are compiled in for each
// interface: the errors of Go's library, whose text pmud knows how to put together, and the
// program's own.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "symbolizer/values/locations/site.h"
#include "symbolizer/values/types/source_type.h"

namespace pmud {

struct GoDynamicType {
  std::string name;
  // How far its descriptor is from the first one.
  uint64_t descriptor_offset = 0;
  SourceType type;
  // For an error whose text is known. Each {} stands for one of `members`, or for the whole value.
  std::string_view text;
  std::vector<std::string_view> members;
};

class GoRuntime {
 public:
  // Reads the names of all the program's types, which takes a while.
  explicit GoRuntime(const ValueSite& site);

  // Where the descriptors are. It is unset if the symbol table does not tell.
  const std::optional<Extent>& descriptors() const { return descriptors_; }
  // The array of strings that has the text of each syscall.Errno.
  const std::optional<Extent>& errno_texts() const { return errno_texts_; }

  // `depth` is how many interfaces this one is inside. Deeper ones get fewer types.
  std::vector<GoDynamicType> LikelyTypes(bool is_error, int depth, std::string_view function) const;

 private:
  void AddOwnTypes(bool is_error, std::string_view package,
                   std::vector<GoDynamicType>& types) const;
  std::optional<GoDynamicType> TypeNamed(std::string_view name) const;
  bool HasErrorMethod(std::string_view type_name) const;

  DebugInfo& info_;
  std::optional<Extent> descriptors_;
  std::optional<Extent> errno_texts_;
  std::map<std::string_view, Dwarf_Die> types_;
  std::set<std::string_view, std::less<>> error_methods_;
};

}  // namespace pmud
