// Says in which container a thread runs. A name is empty if there is no such thing.
#pragma once

#include <compare>
#include <string>

namespace pmud {

struct ContainerName {
  std::string container;
  std::string pod;
  std::string pod_namespace;

  auto operator<=>(const ContainerName&) const = default;
};

// Returns a name such as "web", or "shop/web-1/nginx" in a pod.
inline std::string WholeName(const ContainerName& name) {
  if (name.pod.empty()) return name.container;
  const std::string pod = name.pod_namespace + '/' + name.pod;
  return name.container.empty() ? pod : pod + '/' + name.container;
}

}  // namespace pmud
