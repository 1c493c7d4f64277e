// Notices when the config's content changes, for --watch-config. Kubernetes sends no signal when it
// updates a ConfigMap, and does so by swapping a link to a folder. So the file is simply read
// again.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pmud {

class ConfigWatch {
 public:
  explicit ConfigWatch(std::string path) : path_(std::move(path)), applied_(Read()) {}

  // Call this about once a second. It returns true once for each new content, when that has stayed
  // the same for half a second. So a file that is being written is not taken for a shorter config.
  bool HasChanged();

 private:
  std::optional<std::string> Read() const;

  const std::string path_;
  std::optional<std::string> applied_;
  std::optional<std::string> seen_;
  uint64_t next_look_ns_ = 0;
};

}  // namespace pmud
