#include "daemon/engine/uprobe/gate/answer_maps.h"

#include <bpf/bpf.h>
#include <sys/random.h>

#include <chrono>
#include <map>
#include <mutex>

#include "abi/gate.h"
#include "common/os/fd.h"

namespace pmud {
namespace {

using namespace std::chrono_literals;

class EnteredMap final : public AnswerMap {
 public:
  EnteredMap(AnswerMaps& maps, std::shared_ptr<Fd> map, uint64_t key)
      : maps_(maps), map_(std::move(map)), key_(key) {}
  ~EnteredMap() override { maps_.Remove(key_); }

  int fd() const override { return map_->get(); }
  uint64_t key() const override { return key_; }

 private:
  AnswerMaps& maps_;
  const std::shared_ptr<Fd> map_;
  const uint64_t key_;
};

// A target may move its mapping of a map, and so keep the map after its session has ended. This
// holds the shares of all sessions' maps, and gives one back only once the kernel has freed that
// map.
class MapShares {
 public:
  Result<> Take(const Fd& map, const Budget& budget, uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(by_map_id_, [](const auto& id_and_share) {
      return !Fd(bpf_map_get_fd_by_id(id_and_share.first)).valid();
    });
    PMUD_ASSIGN(Share share, budget.Take(bytes));
    bpf_map_info info{};
    uint32_t info_bytes = sizeof info;
    if (bpf_obj_get_info_by_fd(map.get(), &info, &info_bytes) != 0)
      return FailErrno("cannot make a BPF map for it");
    // Without a limit, the share is empty.
    if (share.use_count() > 0) by_map_id_[info.id] = std::move(share);
    return Ok{};
  }

 private:
  std::mutex mutex_;
  std::map<uint32_t, Share> by_map_id_;
};

// If the daemon may start no more threads, this waits for the change.
std::future<int> InBackground(const std::function<int()>& change) {
  try {
    return std::async(std::launch::async, change);
  } catch (const std::system_error&) {
    std::promise<int> done;
    done.set_value(change());
    return done.get_future();
  }
}

bool IsOver(const std::future<int>& change, std::chrono::microseconds patience = 0us) {
  return change.wait_for(patience) == std::future_status::ready;
}

}  // namespace

void AnswerMaps::MakeRoomForChange() {
  constexpr size_t kMaxChanges = 64;
  changes_.remove_if(
      [](const std::future<int>& change) { return !change.valid() || IsOver(change); });
  if (changes_.size() == kMaxChanges) changes_.pop_front();
}

Result<std::unique_ptr<AnswerMap>> AnswerMaps::Add(size_t threads) {
  const bpf_map_create_opts options{.sz = sizeof options,
                                    .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP};
  const auto map =
      std::make_shared<Fd>(bpf_map_create(BPF_MAP_TYPE_ARRAY, "answers", sizeof(uint32_t),
                                          sizeof(pmud_gate_answer), threads, &options));
  uint64_t key = 0;
  if (!map->valid() || getrandom(&key, sizeof key, 0) != sizeof key)
    return FailErrno("cannot make a BPF map for it");
  static MapShares shares;
  PMUD_TRY(shares.Take(*map, budget_, threads * sizeof(pmud_gate_answer)));

  MakeRoomForChange();
  std::future<int>& change = changes_.emplace_back(InBackground([this, map, key] {
    const int descriptor = map->get();
    return -bpf_map_update_elem(table_, &key, &descriptor, BPF_NOEXIST);
  }));
  uint32_t map_id = 0;
  while (bpf_map_lookup_elem(table_, &key, &map_id) != 0) {
    if (!IsOver(change, 20us)) continue;
    const int code = change.get();
    if (code != 0) return SystemError(code, "cannot enter its BPF map");
    break;
  }
  return std::unique_ptr<AnswerMap>(std::make_unique<EnteredMap>(*this, map, key));
}

void AnswerMaps::Remove(uint64_t key) {
  MakeRoomForChange();
  changes_.push_back(InBackground([this, key] { return -bpf_map_delete_elem(table_, &key); }));
}

}  // namespace pmud
