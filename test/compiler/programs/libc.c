/* Lets libc write to the mapping, each function in a place of its own, and read from it. */

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <wchar.h>

#include "mapping.h"

/* These keep the optimizer from doing the work itself. */
const char* volatile text = "some words to copy";
volatile size_t ten = 10;

static char* start;
static size_t used;

/* The place is committed full of ones, so that writing a zero is a change too. */
static void* place(void) { return start + (used += 256); }

static char* place_with_text(void) {
  char* p = strcpy(place(), text);
  commit(start);
  return p;
}

static void strings(void) {
  strcpy(place(), text);
  REQUIRE(*stpcpy(place(), text) == 0);
  strncpy(place(), text, 4 * ten);
  strcat(place_with_text(), text);
  strncat(place_with_text(), text, ten);
  REQUIRE(mempcpy(place(), text, ten));
  memccpy(place(), text, 'w', (size_t)-1);
  memccpy(place(), text, '?', ten);
  explicit_bzero(place(), ten);
  swab(text, place(), (ssize_t)ten);
  wmemset(place(), L'w', ten);
  strxfrm(place(), text, 4 * ten);

  char* rest = NULL;
  for (char* word = strtok_r(place_with_text(), " ", &rest); word != NULL;
       word = strtok_r(NULL, " ", &rest)) {
    commit(start);
  }
}

static void print_list(char* p, size_t room, const char* format, ...) {
  va_list list;
  va_start(list, format);
  vsnprintf(p, room, format, list);
  va_end(list);
}

static void printing(void) {
  sprintf(place(), "%s%c%zu", text, 0, ten);
  snprintf(place(), 100, "%zu", ten);
  snprintf(place(), ten, "%s cut short", text);
  print_list(place(), 100, "%s!", text);
  const time_t day = 86400;
  struct tm* parts = gmtime_r(&day, place());
  parts->tm_zone = NULL;
  strftime(place(), 100, "%Y-%m-%d", parts);
}

static void reading(void) {
  int ends[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  REQUIRE(dprintf(ends[0], "%s\n%s\n%s", text, text, text) > 0 && close(ends[0]) == 0);
  REQUIRE(read(ends[1], place(), ten) == 10);
  REQUIRE(recv(ends[1], place(), ten, 0) == 10);
  FILE* stream = fdopen(ends[1], "r");
  REQUIRE(fgets(place(), 100, stream));
  /* The last item is not whole. */
  REQUIRE(fread(place(), ten, 5, stream) == 1);
  REQUIRE(readlink("/proc/self/root", place(), 100) == 1);
}

static int compare(const void* a, const void* b) { return *(const char*)a - *(const char*)b; }

static void others(void) {
  char* unsorted = place_with_text();
  qsort(unsorted, strlen(unsorted), 1, compare);
  REQUIRE(frexp((double)ten, place()) < 1);
  REQUIRE(modf((double)ten / 4, place()) < 1);
  REQUIRE(sem_init(place(), 0, 3) == 0);
  REQUIRE(pthread_cond_init(place(), NULL) == 0);
  pthread_mutex_t* mutex = place();
  REQUIRE(pthread_mutex_init(mutex, NULL) == 0);
  REQUIRE(pthread_mutex_lock(mutex) == 0 && pthread_mutex_unlock(mutex) == 0);
}

static void readers(void) {
  const char* p = place_with_text();
  REQUIRE(printf("%s %d\n", p, atoi(p)) > 0 && fputs(p, stdout) >= 0);
  REQUIRE(strcmp(p, text) == 0 && strstr(p, "words") && strtol(p, NULL, 10) == 0);
}

int main(int argc, char** argv) {
  start = map_file(argv[1]);
  memset(start, 1, 1 << 16);
  commit(start);
  strings();
  printing();
  reading();
  others();
  readers();
  commit_and_crash(start);
}
