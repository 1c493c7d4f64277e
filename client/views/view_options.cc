#include "client/views/view_options.h"

namespace pmud {

std::vector<std::string> GroupBy::PlaceNames() const {
  std::vector<std::string> names;
  if (host) names.emplace_back("host");
  if (pod_namespace) names.emplace_back("namespace");
  if (pod) names.emplace_back("pod");
  if (container) names.emplace_back("container");
  return names;
}

void GroupBy::TakePlaces(const std::function<bool(const std::string&)>& is_captured) {
  const auto take = [&](const char* name) {
    return !is_captured(name) && std::erase(values, name) > 0;
  };
  if (take("host")) host = true;
  if (take("namespace")) pod_namespace = true;
  if (take("pod")) pod = true;
  if (take("container")) container = true;
  // Pods of different namespaces may have one name.
  if (pod && !is_captured("namespace")) pod_namespace = true;
}

}  // namespace pmud
