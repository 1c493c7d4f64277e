#include <toml++/toml.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "common/os/fd.h"
#include "common/os/folders.h"
#include "containers/runtimes/json_reading.h"
#include "containers/runtimes/runtimes.h"

namespace pmud {
namespace {

std::string VariableOr(const char* variable, const std::string& otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// Returns the folder in which Podman keeps our user's containers.
Result<std::string> PodmanStorage() {
  const bool is_root = geteuid() == 0;
  const std::string home = VariableOr("HOME", "");
  const std::string config_folder =
      is_root ? "/etc" : VariableOr("XDG_CONFIG_HOME", home + "/.config");
  const std::string data_folder =
      is_root ? "/var/lib" : VariableOr("XDG_DATA_HOME", home + "/.local/share");
  const std::string usual = data_folder + "/containers/storage";

  const std::string config_path =
      VariableOr("CONTAINERS_STORAGE_CONF", config_folder + "/containers/storage.conf");
  const Result<std::string> config = ReadFile(config_path);
  if (!config.ok()) return usual;
  try {
    return toml::parse(*config)["storage"]["graphroot"].value_or(usual);
  } catch (const toml::parse_error& error) {
    return Fail("{}: {}", config_path, error.description());
  }
}

Result<> AddPodmanList(const std::string& path, std::vector<RuntimeEntry>& entries) {
  const Result<std::string> text = ReadFile(path);
  if (!text.ok() && text.error().code == ENOENT) return Ok{};
  if (!text.ok()) return text.error();
  rapidjson::Document list;
  PMUD_TRY(ParseJson(*text, list).Context(path));
  for (const rapidjson::Value& container : JsonElements(list)) {
    const rapidjson::Value::ConstArray names = JsonElements(JsonMember(container, "names"));
    if (names.Empty()) continue;
    entries.push_back({.id = JsonText(JsonMember(container, "id")), .name = {JsonText(names[0])}});
  }
  return Ok{};
}

}  // namespace

Result<std::vector<RuntimeEntry>> AskPodman() {
  PMUD_ASSIGN(const std::string storage, PodmanStorage());
  std::vector<RuntimeEntry> entries;
  for (const std::string& name : NamesInFolder(storage)) {
    // It is named for the storage driver, as overlay-containers is.
    if (!name.ends_with("-containers")) continue;
    const std::filesystem::path folder = std::filesystem::path(storage) / name;
    PMUD_TRY(AddPodmanList(folder / "containers.json", entries));
    // This one has those that were started with --rm.
    PMUD_TRY(AddPodmanList(folder / "volatile-containers.json", entries));
  }
  return entries;
}

}  // namespace pmud
