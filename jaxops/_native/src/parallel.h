// Running a kernel's tasks on a thread pool. A task's result never depends on which thread runs it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace jaxops {

struct Pool {
  int64_t threads = 1;
  std::function<void(std::function<void()>)> schedule;
};

// A queue of the task numbers below `count`. Each is handed out once.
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

// Runs `worker` on this thread, and also on the pool's threads if `cycles`, the estimated cost of
// all tasks, justifies waking them. A worker allocates what it needs, then takes tasks from the
// queue. An exception from any worker is rethrown here.
//
// The calling thread takes tasks too, and waits only for helper threads that have started. So a
// busy pool cannot make it hang, even if the pool is busy with other calls of this function.
void run_workers(const Pool& pool, int64_t tasks, int64_t cycles,
                 const std::function<void(Tasks&)>& worker);

// Like `run_workers`, for tasks that need no per-thread memory.
template <class Run>
void for_each_task(const Pool& pool, int64_t tasks, int64_t cycles, Run run) {
  run_workers(pool, tasks, cycles, [&](Tasks& queue) { queue.for_each(run); });
}

}  // namespace jaxops
