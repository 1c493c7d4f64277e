#include "client/opencl/calls/tracker.h"

#include <algorithm>

#include "client/opencl/calls/error_names.h"
#include "client/opencl/calls/kernel_names.h"
#include "client/output/output.h"
#include "client/views/parts/value_text.h"
#include "common/quantities.h"

namespace pmud {
namespace {

using enum ClRole;

constexpr size_t kUsualDetailBytes = 320;
constexpr size_t kMaxHeldBytes = size_t{256} << 20;

using SizeNames = std::array<std::string_view, 3>;

// Those of them that the function has.
void AddAsCaptured(Details details, const ClValues& values,
                   std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const pb::Field* field = values.FieldOf(name)) details.Captured(*field, values[name]);
  }
}

void AddSizes(Details details, const ClValues& values, uint64_t work_dim, const SizeNames& names) {
  std::array<uint64_t, 3> sizes{};
  size_t known = 0;
  for (; known < std::min(work_dim, sizes.size()); ++known) {
    const Value size = values[names[known]];
    if (!size.is_known()) break;
    sizes[known] = size.number;
  }
  details.Sizes(names[0].substr(0, names[0].size() - 1),
                std::span(sizes).first(known == work_dim ? known : 0));
}

// A function that returns an object tells its error only where the program asks for it.
std::optional<int32_t> ErrorOf(const ClValues& values) {
  const bool returns_object = values.FieldOf("error") != nullptr;
  const Value code = values[returns_object ? "error" : "retval"];
  if (code.is_known()) return static_cast<int32_t>(code.number);
  return returns_object && values.Number("retval") != 0 ? std::optional(0) : std::nullopt;
}

std::vector<uint64_t> HandlesIn(const Value& array) {
  std::vector<uint64_t> handles;
  for (size_t at = 0; at + sizeof(uint64_t) <= array.blob.size(); at += sizeof(uint64_t))
    handles.push_back(Load<uint64_t>(&array.blob[at]));
  return handles;
}

// A source is its strings joined. A binary has a part for each device.
std::vector<std::string> PartsOf(const pb::Field& field, const Value& value) {
  if (!field.is_list()) return {std::string(value.blob)};
  const bool is_source = field.kind() == pb::Field::KIND_STRING;
  std::vector<std::string> parts(is_source ? 1 : 0);
  for (const std::optional<std::string_view>& element : ElementsOf(value.blob))
    (is_source ? parts.back() : parts.emplace_back()) += element.value_or("");
  return parts;
}

bool IsWhole(const pb::Field& field, const Value& value) {
  return value.state == pb::VALUE_KNOWN &&
         (!field.is_list() ||
          std::ranges::count(ElementsOf(value.blob), std::optional<std::string_view>()) == 0);
}

}  // namespace

const pb::Field* ClValues::FieldOf(std::string_view name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &probe_.fields(found->second);
}

Value ClValues::operator[](std::string_view name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? Value() : sample_.values[found->second];
}

uint64_t ClValues::Number(std::string_view name) const {
  const Value value = (*this)[name];
  return value.is_known() ? value.number : 0;
}

ClTracker::ClTracker(const pb::Header& header, std::string dump_folder, bool writes_json)
    : header_(header), writes_json_(writes_json), dump_(std::move(dump_folder)) {
  for (const pb::Probe& probe : header.probes()) {
    roles_.push_back(RoleOf(probe.function()));
    ClValues::Index& index = indexes_.emplace_back();
    for (int i = 0; i < probe.fields_size(); ++i) index.emplace(probe.fields(i).name(), i);
  }
}

ClTracker::Object& ClTracker::Make(const ClCall& call, uint64_t handle) {
  return objects_[KeyOf(call, handle)] = Object{call.time_ns + call.call.duration_ns};
}

const ClTracker::Object& ClTracker::Find(const ClCall& call, uint64_t handle) const {
  static const Object kUnknownObject;
  const auto found = objects_.find(KeyOf(call, handle));
  return found == objects_.end() ? kUnknownObject : found->second;
}

// Only kernel_names.h needs it, so past the limit it is done without.
std::shared_ptr<const std::string> ClTracker::Hold(std::string text) {
  if (held_bytes_ + text.size() > kMaxHeldBytes) return nullptr;
  held_bytes_ += text.size();
  return {new std::string(std::move(text)), [this](const std::string* held) {
            held_bytes_ -= held->size();
            delete held;
          }};
}

void ClTracker::Launch(const ClValues& values, ClCall& call) {
  if (launches_ == 0) first_launch_ns_ = call.time_ns;
  const Object& kernel = Find(call, values.Number("kernel"));
  call.kernel = kernel.name;
  Details details = DetailsOf(call);
  details.Word("kernel", kernel.name, "unknown");
  details.Number("seq", launches_++);
  details.Duration("since_first", call.time_ns - std::min(call.time_ns, first_launch_ns_));
  // A task is one work-item.
  const bool is_task = values.FieldOf("work_dim") == nullptr;
  const uint64_t work_dim = is_task ? 1 : values.Number("work_dim");
  details.Number("work_dim", work_dim);
  if (is_task) {
    for (const char* key : {"global", "local"}) details.Sizes(key, {&work_dim, 1});
  } else {
    AddSizes(details, values, work_dim, {"global0", "global1", "global2"});
    AddSizes(details, values, work_dim, {"local0", "local1", "local2"});
  }
  AddSizes(details, values, work_dim, {"offset0", "offset1", "offset2"});
  details.Handle("program", kernel.program);
  if (writes_json_ || kernel.name.empty()) details.Handle("kernel_handle", values.Number("kernel"));
}

void ClTracker::AddProgram(const ClValues& values, ClCall& call) {
  const uint64_t handle = values.Number("retval");
  DetailsOf(call).Handle("program", handle);
  AddAsCaptured(DetailsOf(call), values, {"names"});
  if (handle == 0) return;
  Object& program = Make(call, handle);
  program.stem = dump_.NextStem(call.thread.pid);
  program.text = Hold(std::string(values["names"].blob));
  for (const char* ending : {"cl", "bin", "spv"}) {
    const pb::Field* field = values.FieldOf(ending);
    if (field == nullptr) continue;
    const Value value = values[ending];
    const bool is_whole = IsWhole(*field, value);
    std::vector<std::string> parts =
        value.is_known() ? PartsOf(*field, value) : std::vector<std::string>();
    std::string first_file;
    uint64_t bytes = 0;
    for (const std::string& part : parts) {
      const std::string file =
          dump_.Save(program.stem, ending + std::string(is_whole ? "" : ".cut"), part);
      if (first_file.empty()) first_file = file;
      bytes += part.size();
    }
    if (!is_whole && !program.stem.empty()) {
      Say(fmt::format("program {} is not saved whole: {}.", program.stem,
                      value.is_known()
                          ? fmt::format("it is over the limit of {}, or needs a larger --buffer",
                                        FormatSize(kMaxValueBytes))
                          : std::string(WhyUnknown(*field, value))));
    }
    DetailsOf(call).Number("bytes", is_whole ? std::optional(bytes) : std::nullopt);
    if (!first_file.empty()) DetailsOf(call).Text("file", first_file);
    if (!parts.empty()) program.text = Hold(std::move(parts.front()));
  }
}

void ClTracker::Build(const ClValues& values, ClCall& call) {
  const uint64_t handle = values.Number(call.role == kLink ? "retval" : "program");
  DetailsOf(call).Handle("program", handle);
  AddAsCaptured(DetailsOf(call), values, {"options"});
  if (call.role == kLink && handle != 0) {
    std::string text;
    for (const uint64_t input : HandlesIn(values["inputs"])) {
      const auto& own = Find(call, input).text;
      if (own && text.size() < kMaxHeldBytes) text += *own;
    }
    Object& program = Make(call, handle);
    program.stem = dump_.NextStem(call.thread.pid);
    program.text = Hold(std::move(text));
  }
  const Value options = values["options"];
  if (options.state == pb::VALUE_KNOWN || options.state == pb::VALUE_NULL_POINTER)
    dump_.Save(Find(call, handle).stem, "options", options.blob);
}

void ClTracker::AddKernel(const ClValues& values, ClCall& call) {
  const Object original =
      call.role == kClone
          ? Find(call, values.Number("kernel"))
          : Object{.name = std::string(values["name"].blob.substr(0, kMaxNameBytes)),
                   .program = values.Number("program")};
  const uint64_t handle = values.Number("retval");
  DetailsOf(call).Word("kernel", original.name, "unknown");
  DetailsOf(call).Handle("program", original.program);
  DetailsOf(call).Handle("kernel_handle", handle);
  if (handle == 0) return;
  Object& kernel = Make(call, handle);
  kernel.name = original.name;
  kernel.program = original.program;
}

void ClTracker::AddKernels(const ClValues& values, ClCall& call) {
  const uint64_t program = values.Number("program");
  DetailsOf(call).Handle("program", program);
  if (!call.has_succeeded) return;
  AddAsCaptured(DetailsOf(call), values, {"count"});
  // Past the count, the array holds whatever it held before.
  const bool is_count_known = values["count"].is_known();
  std::vector<uint64_t> handles = HandlesIn(values["kernels"]);
  if (is_count_known) handles.resize(std::min<size_t>(handles.size(), values.Number("count")));
  auto words = ElementsOf(values["words"].blob);
  words.resize(std::min(words.size(), handles.size() * kKernelWords));
  const std::shared_ptr<const std::string> text = Find(call, program).text;
  const std::vector<std::string> names =
      NamesFromWords(words, text ? *text : std::string_view(), is_count_known);
  for (size_t i = 0; i < handles.size(); ++i) {
    if (!is_count_known && (i >= names.size() || objects_.contains(KeyOf(call, handles[i]))))
      continue;
    Object& kernel = Make(call, handles[i]);
    kernel.name = i < names.size() ? names[i].substr(0, kMaxNameBytes) : "";
    kernel.program = program;
  }
}

void ClTracker::Count(const ClValues& values, const ClCall& call) {
  const auto found = objects_.find(KeyOf(call, values.Number("object")));
  // Another thread may get the handle anew before the call that freed it has returned.
  if (found == objects_.end() || call.time_ns < found->second.made_ns) return;
  if (call.role == kRetain) ++found->second.references;
  if (call.role == kRelease && --found->second.references == 0) objects_.erase(found);
}

ClCall ClTracker::Follow(const Sample& sample) {
  const pb::Probe& probe = header_.probes(static_cast<int>(sample.probe));
  const ClValues values(probe, indexes_[sample.probe], sample);
  ClCall call{roles_[sample.probe], probe.function(), sample.time_ns, sample.call, *sample.thread};
  call.details.reserve(kUsualDetailBytes);
  const std::optional<int32_t> error = ErrorOf(values);
  call.has_succeeded = call.role == kLookup ? values.Number("retval") != 0 : error == 0;
  call.queue = values.Number("queue");
  const Key thread = KeyOf(call, call.thread.tid);
  switch (call.role) {
    case kLaunch:
      Launch(values, call);
      break;
    case kTransfer:
      if (values["bytes"].is_known()) call.bytes = values.Number("bytes");
      AddAsCaptured(DetailsOf(call), values, {"bytes", "buffer", "to"});
      if (values.FieldOf("blocking") != nullptr)
        DetailsOf(call).Flag("blocking", values.Number("blocking") != 0);
      break;
    case kWait:
      AddAsCaptured(DetailsOf(call), values, {"events"});
      break;
    case kProgram:
      AddProgram(values, call);
      break;
    case kBuild:
    case kLink:
      Build(values, call);
      break;
    case kKernel:
    case kClone:
      AddKernel(values, call);
      break;
    case kKernels:
      AddKernels(values, call);
      break;
    case kLookup:
      AddAsCaptured(DetailsOf(call), values, {"symbol", "handle"});
      DetailsOf(call).Handle("address", values.Number("retval"));
      return call;
    case kKernelName:
      if (call.has_succeeded && values["name"].is_known())
        objects_[KeyOf(call, values.Number("kernel"))].name =
            values["name"].blob.substr(0, kMaxNameBytes);
      return call;
    case kRetain:
    case kRelease:
      if (call.has_succeeded) Count(values, call);
      return call;
    case kEnqueued:
      enqueued_[thread] = {values.Number("id"), call.time_ns};
      return call;
    case kRan:
      call.command = values.Number("id");
      if (values.Number("end") != 0)
        call.device = {values.Number("queued"), values.Number("submitted"), values.Number("start"),
                       values.Number("end")};
      return call;
    case kUnknown:
      return call;
  }
  if (values.FieldOf("queue") != nullptr) DetailsOf(call).Handle("queue", call.queue);
  if (values.FieldOf("event") != nullptr)
    DetailsOf(call).Handle("event", call.has_succeeded ? values.Number("event") : 0);
  if (writes_json_ || !call.has_succeeded)
    DetailsOf(call).Word("error", error ? ClErrorName(*error) : "",
                         sample.call.has_returned() ? "failed" : "");
  if (const auto last = enqueued_.extract(thread); last && last.mapped().second >= call.time_ns)
    std::tie(call.command, call.enqueued_ns) = last.mapped();
  return call;
}

}  // namespace pmud
