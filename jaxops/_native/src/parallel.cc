// Fork and join on a borrowed thread pool.
#include "parallel.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

namespace jaxops {
namespace {

// About what it costs to wake a thread.
constexpr int64_t kCyclesPerHelper = 100'000;

// The state that a call shares with its helper threads. It outlives the call, since a helper may
// start long after the call has returned.
class SharedState {
 public:
  SharedState(int64_t tasks, const std::function<void(Tasks&)>& worker)
      : tasks_(tasks), worker_(&worker) {}

  void work() {
    std::unique_lock lock(mutex_);
    if (is_closed_) return;
    ++working_;
    lock.unlock();
    std::exception_ptr failure;
    try {
      (*worker_)(tasks_);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) failure_ = std::move(failure);
    if (--working_ == 0) idle_.notify_one();
  }

  void finish() {
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    idle_.wait(lock, [this] { return working_ == 0; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  Tasks tasks_;
  const std::function<void(Tasks&)>* worker_;
  std::mutex mutex_;
  std::condition_variable idle_;
  std::exception_ptr failure_;
  int working_ = 0;
  bool is_closed_ = false;
};

}  // namespace

void run_workers(const Pool& pool, int64_t tasks, int64_t cycles,
                 const std::function<void(Tasks&)>& worker) {
  if (tasks == 0) return;
  const int64_t helpers = std::min({pool.threads - 1, tasks - 1, cycles / kCyclesPerHelper});
  const auto state = std::make_shared<SharedState>(tasks, worker);
  for (int64_t i = 0; i < helpers; ++i) {
    try {
      pool.schedule([state] { state->work(); });
    } catch (const std::bad_alloc&) {
      break;  // Throwing would free a stack that earlier helpers use. They can do without the rest.
    }
  }
  state->work();
  state->finish();
}

}  // namespace jaxops
