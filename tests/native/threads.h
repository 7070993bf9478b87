// A thread pool that stands in for XLA's.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "parallel.h"

namespace jaxops::fuzz {

class Threads {
 public:
  explicit Threads(int count) : threads_(count) {
    for (std::thread& thread : threads_) thread = std::thread([this] { serve(); });
  }

  // Finishes all scheduled tasks before it joins the threads.
  ~Threads() {
    for (size_t i = 0; i < threads_.size(); ++i) schedule(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  void schedule(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(std::move(task));
    has_work_.notify_one();
  }

  // A Pool that reports `claimed` threads, however many are really free.
  Pool pool(int64_t claimed) {
    return {claimed, [this](std::function<void()> task) { schedule(std::move(task)); }};
  }

 private:
  void serve() {
    while (const auto task = next()) task();
  }

  std::function<void()> next() {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return !queue_.empty(); });
    auto task = std::move(queue_.front());
    queue_.pop_front();
    return task;
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<std::function<void()>> queue_;
  std::vector<std::thread> threads_;
};

}  // namespace jaxops::fuzz
