#include "client/views/diff/function_keys.h"

#include <map>

#include "trace/model.h"

namespace pmud {
namespace {

std::string WithoutFile(const pb::Probe& probe) { return probe.function() + ' ' + probe.where(); }

}  // namespace

FunctionKeys::FunctionKeys(const pb::Header& before, const pb::Header& after) {
  for (const pb::Header* header : {&before, &after}) {
    std::map<std::string, std::string_view> files;
    for (const pb::Probe& probe : header->probes()) {
      const auto [first, is_new] = files.try_emplace(WithoutFile(probe), probe.file());
      if (first->second != probe.file()) ambiguous_.insert(WithoutFile(probe));
    }
  }
}

std::string FunctionKeys::Of(const pb::Probe& probe) const {
  return ambiguous_.contains(WithoutFile(probe)) ? NameOf(probe) : WithoutFile(probe);
}

}  // namespace pmud
