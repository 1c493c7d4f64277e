#include "daemon/bpf/kernel_types.h"

#include <bpf/btf.h>
#include <sys/mman.h>

#include <map>
#include <memory>
#include <set>
#include <vector>

namespace pmud {
namespace {

using Btf = std::unique_ptr<btf, decltype(&btf__free)>;

// Returns the name without the ___suffix that marks one kernel's form of a struct. For a type that
// is not a struct, it is empty.
std::string_view StructName(const btf& types, uint32_t id) {
  const btf_type* type = btf__type_by_id(&types, id);
  const std::string_view name =
      btf_is_struct(type) ? btf__name_by_offset(&types, type->name_off) : "";
  return name.substr(0, name.find("___"));
}

// Returns the fields of a type that hold the ids of other types. A pointer is made a void pointer
// instead, since relocations never go through one, and following it would reach the whole kernel.
std::vector<uint32_t*> References(btf_type& type) {
  std::vector<uint32_t*> fields;
  if (btf_is_ptr(&type)) {
    type.type = 0;
  } else if (btf_is_composite(&type)) {
    for (int i = 0; i < btf_vlen(&type); ++i) fields.push_back(&btf_members(&type)[i].type);
  } else if (btf_is_array(&type)) {
    fields = {&btf_array(&type)->type, &btf_array(&type)->index_type};
  } else if (btf_is_typedef(&type) || btf_is_mod(&type)) {
    fields = {&type.type};
  }
  return fields;
}

}  // namespace

Result<Fd> ExtractKernelTypes(const btf& wanted) {
  const Btf kernel(btf__load_vmlinux_btf(), btf__free);
  const Btf extract(btf__new_empty(), btf__free);
  if (!kernel || !extract) return FailErrno("cannot read the kernel's BTF");

  // A type's new id is its index in `order`, and void stays 0.
  std::vector<uint32_t> order{0};
  std::map<uint32_t, uint32_t> new_ids{{0, 0}};
  const auto new_id_of = [&](uint32_t id) {
    const auto [entry, is_new] = new_ids.try_emplace(id, order.size());
    if (is_new) order.push_back(id);
    return entry->second;
  };

  std::set<std::string_view> names;
  for (uint32_t id = 1; id < btf__type_cnt(&wanted); ++id) names.insert(StructName(wanted, id));
  names.erase("");
  for (uint32_t id = 1; id < btf__type_cnt(kernel.get()); ++id) {
    if (names.contains(StructName(*kernel, id))) new_id_of(id);
  }
  // Copying a type appends those that it refers to, so this loop goes on until none is missing.
  for (uint32_t id = 1; id < order.size(); ++id) {
    if (btf__add_type(extract.get(), kernel.get(), btf__type_by_id(kernel.get(), order[id])) < 0) {
      return FailErrno("cannot copy a kernel type");
    }
    // libbpf has no other way to renumber, and its own linker does the same.
    auto& copy = const_cast<btf_type&>(*btf__type_by_id(extract.get(), id));
    for (uint32_t* field : References(copy)) *field = new_id_of(*field);
  }

  uint32_t size = 0;
  const void* bytes = btf__raw_data(extract.get(), &size);
  Fd file(memfd_create("kernel-types", MFD_CLOEXEC));
  PMUD_TRY(WriteAll(file.get(), {static_cast<const char*>(bytes), size}));
  return file;
}

}  // namespace pmud
