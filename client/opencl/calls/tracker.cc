#include "client/opencl/calls/tracker.h"

#include <algorithm>
#include <array>

#include "client/opencl/calls/error_names.h"
#include "client/opencl/calls/kernel_names.h"
#include "client/output/output.h"
#include "client/views/parts/value_text.h"
#include "common/quantities.h"

namespace pmud {
namespace {

constexpr size_t kUsualDetailBytes = 320;
constexpr size_t kMaxKeptTextBytes = size_t{256} << 20;
constexpr size_t kMaxDimensions = 3;

// A list of sizes of a launch, which is captured as one value for each dimension.
struct SizeCaptures {
  std::string_view key;
  std::array<std::string_view, kMaxDimensions> names;
};
constexpr SizeCaptures kGlobalSizes{"global", {"global0", "global1", "global2"}};
constexpr SizeCaptures kLocalSizes{"local", {"local0", "local1", "local2"}};
constexpr SizeCaptures kOffsets{"offset", {"offset0", "offset1", "offset2"}};

// Adds those of the named captures that the function has.
void AddAsCaptured(DetailWriter details, const ClCaptures& values,
                   std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const pb::Field* field = values.FieldOf(name);
    if (field != nullptr) details.Captured(*field, values[name]);
  }
}

// The list is unknown unless the size of every dimension is known.
void AddSizes(DetailWriter details, const ClCaptures& values, uint64_t dimensions,
              const SizeCaptures& captures) {
  if (dimensions > kMaxDimensions) return details.Sizes(captures.key, {});
  std::array<uint64_t, kMaxDimensions> sizes{};
  for (size_t i = 0; i < dimensions; ++i) {
    const Value size = values[captures.names[i]];
    if (!size.is_known()) return details.Sizes(captures.key, {});
    sizes[i] = size.number;
  }
  details.Sizes(captures.key, std::span(sizes).first(dimensions));
}

// Returns the call's error code, which is 0 for success, or nothing if that is unknown.
std::optional<int32_t> ErrorCodeOf(const ClCaptures& values) {
  const bool returns_object = values.Has("error");
  const Value code = values[returns_object ? "error" : "retval"];
  if (code.is_known()) return static_cast<int32_t>(code.number);
  // Such a function gives its code only if the program asks for it. But it returns an object only
  // if it has succeeded.
  if (returns_object && values.Number("retval") != 0) return 0;
  return std::nullopt;
}

std::vector<uint64_t> HandlesIn(const Value& array) {
  std::vector<uint64_t> handles;
  for (size_t at = 0; at + sizeof(uint64_t) <= array.blob.size(); at += sizeof(uint64_t))
    handles.push_back(Load<uint64_t>(&array.blob[at]));
  return handles;
}

// Returns the content of each file that a program is saved in. A source is one file, with its
// strings joined. A binary has a file for each device.
std::vector<std::string> FilesOfProgram(const pb::Field& field, const Value& value) {
  if (!value.is_known()) return {};
  if (!field.is_list()) return {std::string(value.blob)};
  const bool is_source = field.kind() == pb::Field::KIND_STRING;
  std::vector<std::string> files;
  if (is_source) files.emplace_back();
  for (const std::optional<std::string_view>& element : ElementsOf(value.blob)) {
    if (!is_source) files.emplace_back();
    files.back() += element.value_or("");
  }
  return files;
}

bool IsCapturedWhole(const pb::Field& field, const Value& value) {
  if (value.state != pb::VALUE_KNOWN) return false;
  if (!field.is_list()) return true;
  return std::ranges::all_of(ElementsOf(value.blob),
                             [](const auto& element) { return element.has_value(); });
}

std::string WhyNotWhole(const pb::Field& field, const Value& value) {
  if (!value.is_known()) return std::string(WhyUnknown(field, value));
  return fmt::format("it is over the limit of {}, or needs a larger --buffer",
                     FormatSize(kMaxValueBytes));
}

// Returns nothing if the layer could not learn the times.
std::optional<DeviceTimes> DeviceTimesOf(const ClCaptures& values) {
  if (values.Number("end") == 0) return std::nullopt;
  return DeviceTimes{.queued_ns = values.Number("queued"),
                     .submitted_ns = values.Number("submitted"),
                     .start_ns = values.Number("start"),
                     .end_ns = values.Number("end")};
}

}  // namespace

ClTracker::ClTracker(const pb::Header& header, std::string dump_folder, bool writes_json)
    : header_(header), writes_json_(writes_json), dump_(std::move(dump_folder)) {
  for (const pb::Probe& probe : header.probes()) {
    kinds_.push_back(KindOfCall(probe.function()));
    indexes_.push_back(ClCaptures::IndexOf(probe));
  }
}

ClCall ClTracker::Track(const Sample& sample) {
  using enum ClCallKind;
  const pb::Probe& probe = header_.probes(static_cast<int>(sample.probe));
  const ClCaptures values(probe, indexes_[sample.probe], sample);
  ClCall call{.kind = kinds_[sample.probe],
              .function = probe.function(),
              .time_ns = sample.time_ns,
              .call = sample.call,
              .thread = *sample.thread};
  call.details.reserve(kUsualDetailBytes);
  const std::optional<int32_t> error = ErrorCodeOf(values);
  call.has_succeeded = call.kind == kLookup ? values.Number("retval") != 0 : error == 0;
  call.queue = values.Number("queue");
  switch (call.kind) {
    case kLaunch:
      OnLaunch(values, call);
      break;
    case kTransfer:
      OnTransfer(values, call);
      break;
    case kWait:
      AddAsCaptured(DetailsOf(call), values, {"events"});
      break;
    case kCreateProgram:
      OnCreateProgram(values, call);
      break;
    case kBuild:
    case kLink:
      OnBuildOrLink(values, call);
      break;
    case kCreateKernel:
    case kCloneKernel:
      OnCreateOrCloneKernel(values, call);
      break;
    case kCreateKernels:
      OnCreateKernels(values, call);
      break;
    case kLookup:
      AddAsCaptured(DetailsOf(call), values, {"symbol", "handle"});
      DetailsOf(call).Handle("address", values.Number("retval"));
      break;
    case kQueryKernelName:
      OnQueryKernelName(values, call);
      break;
    case kRetain:
    case kRelease:
      OnRetainOrRelease(values, call);
      break;
    case kLayerEnqueued:
      enqueued_by_thread_[call.InItsProcess(call.thread.tid)] = {values.Number("id"), call.time_ns};
      break;
    case kLayerRan:
      call.command_id = values.Number("id");
      call.device = DeviceTimesOf(values);
      break;
    case kUnknown:
      break;
  }
  if (IsShown(call.kind) && call.kind != kLookup) {
    AddOutcome(values, error, call);
    TakeEnqueuedCommand(call);
  }
  return call;
}

// Adds the details with which the line of every OpenCL call ends.
void ClTracker::AddOutcome(const ClCaptures& values, std::optional<int32_t> error, ClCall& call) {
  DetailWriter details = DetailsOf(call);
  if (values.Has("queue")) details.Handle("queue", call.queue);
  if (values.Has("event")) details.Handle("event", call.has_succeeded ? values.Number("event") : 0);
  if (writes_json_ || !call.has_succeeded)
    details.Word("error", error ? ClErrorName(*error) : "",
                 call.call.has_returned() ? "failed" : "");
}

// The layer reports a command from inside the call that enqueues it. A call's sample is made when
// it returns, so that report has come just before it, from the same thread.
void ClTracker::TakeEnqueuedCommand(ClCall& call) {
  const auto found = enqueued_by_thread_.find(call.InItsProcess(call.thread.tid));
  if (found == enqueued_by_thread_.end()) return;
  const EnqueuedCommand command = found->second;
  enqueued_by_thread_.erase(found);
  // A report from before this call began belongs to a call that we did not see.
  if (command.time_ns < call.time_ns) return;
  call.command_id = command.id;
  call.enqueued_ns = command.time_ns;
}

// This replaces any earlier object that had the handle.
ClTracker::Object& ClTracker::Create(const ClCall& call, uint64_t handle) {
  Object& object = objects_[call.InItsProcess(handle)];
  object = Object{.created_ns = call.time_ns + call.call.duration_ns};
  return object;
}

const ClTracker::Object& ClTracker::Find(const ClCall& call, uint64_t handle) const {
  static const Object kUnknownObject;
  const auto found = objects_.find(call.InItsProcess(handle));
  return found == objects_.end() ? kUnknownObject : found->second;
}

// A program's text is needed only to guess the names of its kernels (kernel_names.h), so past the
// limit this returns null, and we do without.
std::shared_ptr<const std::string> ClTracker::KeepText(std::string text) {
  if (kept_text_bytes_ + text.size() > kMaxKeptTextBytes) return nullptr;
  kept_text_bytes_ += text.size();
  const auto release = [this](const std::string* kept) {
    kept_text_bytes_ -= kept->size();
    delete kept;
  };
  return {new std::string(std::move(text)), release};
}

void ClTracker::OnLaunch(const ClCaptures& values, ClCall& call) {
  if (launches_ == 0) first_launch_ns_ = call.time_ns;
  const Object& kernel = Find(call, values.Number("kernel"));
  call.kernel = kernel.name;
  DetailWriter details = DetailsOf(call);
  details.Word("kernel", kernel.name, "unknown");
  details.Number("seq", launches_);
  ++launches_;
  details.Duration("since_first", call.time_ns - std::min(call.time_ns, first_launch_ns_));
  // clEnqueueTask has no sizes, because it launches a single work-item.
  const bool is_task = !values.Has("work_dim");
  const uint64_t dimensions = is_task ? 1 : values.Number("work_dim");
  details.Number("work_dim", dimensions);
  if (is_task) {
    constexpr std::array<uint64_t, 1> kOneItem{1};
    details.Sizes(kGlobalSizes.key, kOneItem);
    details.Sizes(kLocalSizes.key, kOneItem);
  } else {
    AddSizes(details, values, dimensions, kGlobalSizes);
    AddSizes(details, values, dimensions, kLocalSizes);
  }
  AddSizes(details, values, dimensions, kOffsets);
  details.Handle("program", kernel.program);
  if (writes_json_ || kernel.name.empty()) details.Handle("kernel_handle", values.Number("kernel"));
}

void ClTracker::OnTransfer(const ClCaptures& values, ClCall& call) {
  if (values["bytes"].is_known()) call.bytes = values.Number("bytes");
  AddAsCaptured(DetailsOf(call), values, {"bytes", "buffer", "to"});
  if (values.Has("blocking")) DetailsOf(call).Flag("blocking", values.Number("blocking") != 0);
}

void ClTracker::OnCreateProgram(const ClCaptures& values, ClCall& call) {
  const uint64_t handle = values.Number("retval");
  DetailsOf(call).Handle("program", handle);
  AddAsCaptured(DetailsOf(call), values, {"names"});
  if (handle == 0) return;
  Object& program = Create(call, handle);
  program.dump_stem = dump_.NextStem(call.thread.pid);
  // A program of built-in kernels has only their names for its text.
  program.text = KeepText(std::string(values["names"].blob));
  for (const char* name : {"cl", "bin", "spv"}) {
    const pb::Field* field = values.FieldOf(name);
    if (field != nullptr) SaveProgram(*field, values[name], program, call);
  }
}

// The capture of a program is named after the extension of its files.
void ClTracker::SaveProgram(const pb::Field& field, const Value& value, Object& program,
                            ClCall& call) {
  const bool is_whole = IsCapturedWhole(field, value);
  const std::string extension = is_whole ? field.name() : field.name() + ".cut";
  std::vector<std::string> contents = FilesOfProgram(field, value);
  std::string first_file;
  uint64_t bytes = 0;
  for (const std::string& content : contents) {
    const std::string file = dump_.Save(program.dump_stem, extension, content);
    if (first_file.empty()) first_file = file;
    bytes += content.size();
  }
  if (!is_whole && !program.dump_stem.empty()) {
    Say(fmt::format("program {} is not saved whole: {}.", program.dump_stem,
                    WhyNotWhole(field, value)));
  }
  DetailsOf(call).Number("bytes", is_whole ? std::optional(bytes) : std::nullopt);
  if (!first_file.empty()) DetailsOf(call).Text("file", first_file);
  if (!contents.empty()) program.text = KeepText(std::move(contents.front()));
}

void ClTracker::OnBuildOrLink(const ClCaptures& values, ClCall& call) {
  const bool is_link = call.kind == ClCallKind::kLink;
  const uint64_t handle = values.Number(is_link ? "retval" : "program");
  DetailsOf(call).Handle("program", handle);
  AddAsCaptured(DetailsOf(call), values, {"options"});
  // Linking makes a new program, which has the kernels of all its inputs.
  if (is_link && handle != 0) {
    std::string text;
    for (const uint64_t input : HandlesIn(values["inputs"])) {
      const auto& input_text = Find(call, input).text;
      if (input_text && text.size() < kMaxKeptTextBytes) text += *input_text;
    }
    Object& program = Create(call, handle);
    program.dump_stem = dump_.NextStem(call.thread.pid);
    program.text = KeepText(std::move(text));
  }
  const Value options = values["options"];
  if (options.state == pb::VALUE_KNOWN || options.state == pb::VALUE_NULL_POINTER)
    dump_.Save(Find(call, handle).dump_stem, "options", options.blob);
}

void ClTracker::OnCreateOrCloneKernel(const ClCaptures& values, ClCall& call) {
  std::string name;
  uint64_t program = 0;
  if (call.kind == ClCallKind::kCloneKernel) {
    const Object& original = Find(call, values.Number("kernel"));
    name = original.name;
    program = original.program;
  } else {
    name = values["name"].blob.substr(0, kMaxNameBytes);
    program = values.Number("program");
  }
  const uint64_t handle = values.Number("retval");
  DetailWriter details = DetailsOf(call);
  details.Word("kernel", name, "unknown");
  details.Handle("program", program);
  details.Handle("kernel_handle", handle);
  if (handle == 0) return;
  Object& kernel = Create(call, handle);
  kernel.name = std::move(name);
  kernel.program = program;
}

void ClTracker::OnCreateKernels(const ClCaptures& values, ClCall& call) {
  const uint64_t program = values.Number("program");
  DetailsOf(call).Handle("program", program);
  if (!call.has_succeeded) return;
  AddAsCaptured(DetailsOf(call), values, {"count"});
  // The program need not ask for the count. Past the count, the array holds whatever it held
  // before.
  const bool is_count_known = values["count"].is_known();
  std::vector<uint64_t> handles = HandlesIn(values["kernels"]);
  if (is_count_known) handles.resize(std::min<size_t>(handles.size(), values.Number("count")));
  auto words = ElementsOf(values["words"].blob);
  words.resize(std::min(words.size(), handles.size() * kKernelWords));
  const std::shared_ptr<const std::string> text = Find(call, program).text;
  const std::vector<std::string> names =
      NamesFromWords(words, text ? *text : std::string_view(), is_count_known);
  for (size_t i = 0; i < handles.size(); ++i) {
    const bool has_name = i < names.size();
    // Without the count, an entry that has no name, or that we know already, may be a leftover.
    if (!is_count_known && (!has_name || objects_.contains(call.InItsProcess(handles[i]))))
      continue;
    Object& kernel = Create(call, handles[i]);
    if (has_name) kernel.name = names[i].substr(0, kMaxNameBytes);
    kernel.program = program;
  }
}

void ClTracker::OnQueryKernelName(const ClCaptures& values, const ClCall& call) {
  const Value name = values["name"];
  if (!call.has_succeeded || !name.is_known()) return;
  Object& kernel = objects_[call.InItsProcess(values.Number("kernel"))];
  kernel.name = name.blob.substr(0, kMaxNameBytes);
}

void ClTracker::OnRetainOrRelease(const ClCaptures& values, const ClCall& call) {
  if (!call.has_succeeded) return;
  const auto found = objects_.find(call.InItsProcess(values.Number("object")));
  if (found == objects_.end()) return;
  Object& object = found->second;
  // Another thread may get the same handle for a new object before the call that freed the old one
  // has returned. That call must not count against the new object.
  if (call.time_ns < object.created_ns) return;
  if (call.kind == ClCallKind::kRetain) {
    ++object.references;
    return;
  }
  --object.references;
  if (object.references == 0) objects_.erase(found);
}

}  // namespace pmud
