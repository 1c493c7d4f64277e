#include "daemon/threads/perf_ring.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <numeric>

#include "common/os/fd.h"

namespace pmud {

struct PerfRing::Shared {
  static bpf_perf_event_ret OnRecord(void* self, int /*cpu*/, perf_event_header* header) {
    Shared& shared = *static_cast<Shared*>(self);
    const std::string_view record(reinterpret_cast<const char*>(header), header->size);
    shared.drained_bytes += record.size();
    (*shared.handler)(*header, record.substr(sizeof *header));
    return LIBBPF_PERF_EVENT_CONT;
  }

  // libbpf insists on entering the events into a BPF map, although no program uses this one.
  Fd event_map;
  std::unique_ptr<perf_buffer, void (*)(perf_buffer*)> buffer{nullptr, perf_buffer__free};

  // These two are for the Drain that is under way.
  const RecordHandler* handler = nullptr;
  size_t drained_bytes = 0;
};

Result<std::map<int, PerfRing>> PerfRing::Open(perf_event_attr attributes, std::vector<int> cpus,
                                               size_t bytes) {
  std::map<int, PerfRing> rings;
  if (cpus.empty()) return rings;
  const auto shared = std::make_shared<Shared>();
  const int map = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "perf_rings", sizeof(int),
                                 sizeof(int), cpus.size(), nullptr);
  if (map < 0) return Error{ErrnoText(-map), -map};
  shared->event_map = Fd(map);

  std::vector<int> map_keys(cpus.size());
  std::iota(map_keys.begin(), map_keys.end(), 0);
  perf_buffer_raw_opts options{.sz = sizeof options};
  options.cpu_cnt = static_cast<int>(cpus.size());
  options.cpus = cpus.data();
  options.map_keys = map_keys.data();
  attributes.size = sizeof attributes;
  const size_t pages = bytes / sysconf(_SC_PAGESIZE);
  shared->buffer.reset(
      perf_buffer__new_raw(map, pages, &attributes, Shared::OnRecord, shared.get(), &options));
  if (!shared->buffer) {
    const int code = errno;
    return Error{ErrnoText(code), code};
  }
  for (size_t i = 0; i < cpus.size(); ++i) rings.emplace(cpus[i], PerfRing(shared, i));
  return rings;
}

int PerfRing::fd() const { return perf_buffer__buffer_fd(shared_->buffer.get(), index_); }

size_t PerfRing::Drain(const RecordHandler& handler) {
  shared_->handler = &handler;
  shared_->drained_bytes = 0;
  perf_buffer__consume_buffer(shared_->buffer.get(), index_);
  return shared_->drained_bytes;
}

}  // namespace pmud
