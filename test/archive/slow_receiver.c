// Preloaded, this holds up a thread that reads a socket at every third mutex that it lets go of,
// so that others can catch up with it and free what it has just found.
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

static _Thread_local bool is_slow;
static _Thread_local unsigned unlocks;

ssize_t recv(int fd, void* bytes, size_t size, int flags) {
  is_slow = gettid() != getpid();
  return recvfrom(fd, bytes, size, flags, NULL, NULL);
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) {
  int (*unlock)(pthread_mutex_t*) = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
  const int result = unlock(mutex);
  if (is_slow && ++unlocks % 3 == 0) usleep(3000);
  return result;
}
