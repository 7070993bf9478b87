// Sharing a kernel's tasks with a pool's threads. What a task computes never depends on who runs
// it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace jaxops {

struct Pool {
  int64_t threads = 1;
  std::function<void(std::function<void()>)> schedule;
};

// The numbers below `count`, each handed out once.
class Tasks {
 public:
  explicit Tasks(int64_t count) : count_(count) {}

  template <class Run>
  void for_each(Run run) {
    for (int64_t task = next_++; task < count_; task = next_++) run(task);
  }

 private:
  int64_t count_;
  std::atomic<int64_t> next_{0};
};

// Runs `worker` on this thread and, if `cycles` is worth their waking, on the pool's. A worker
// allocates what it needs, then draws tasks. An exception from any of them is thrown here.
//
// The caller draws tasks too, and waits only for helpers that have started. So a pool that is
// busy, even with other calls of this function, cannot make it hang.
void share_out(const Pool& pool, int64_t tasks, int64_t cycles,
               const std::function<void(Tasks&)>& worker);

// The same for tasks that need no memory of their own.
template <class Run>
void for_each_task(const Pool& pool, int64_t tasks, int64_t cycles, Run run) {
  share_out(pool, tasks, cycles, [&](Tasks& supply) { supply.for_each(run); });
}

}  // namespace jaxops
