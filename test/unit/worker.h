// A thread that does one job at a time, while its caller waits.
#pragma once

#include <semaphore.h>

#include <functional>
#include <thread>
#include <utility>

namespace snapshot::test {

class Worker {
 public:
  Worker() {
    sem_init(&asked_, 0, 0);
    sem_init(&done_, 0, 0);
    thread_ = std::jthread([this] {
      for (wait(asked_); job_; wait(asked_)) {
        job_();
        sem_post(&done_);
      }
    });
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    job_ = nullptr;
    sem_post(&asked_);
  }

  void run(std::function<void()> job) {
    job_ = std::move(job);
    sem_post(&asked_);
    wait(done_);
  }

 private:
  static void wait(sem_t& semaphore) {
    while (sem_wait(&semaphore) != 0) {
    }
  }

  sem_t asked_{};
  sem_t done_{};
  std::function<void()> job_;
  std::jthread thread_;
};

}  // namespace snapshot::test
