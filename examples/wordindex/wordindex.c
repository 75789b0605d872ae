// Counts the words of text files in a hash table that lives in a mapped file.
//
//   wordindex INDEX FILE...   adds the files; after a crash, run it again and it goes on
//   wordindex INDEX           prints the counts
//
// It has no log and no recovery code. It only calls msync when the table is consistent:
//
//   snapshot-cc -O2 wordindex.c -o wordindex
#define _GNU_SOURCE
#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { longest_word = 255, words_a_commit = 2000 };

// Links are offsets, since the mapping moves. A key that begins with '/' is the path of a file, and
// counts how many of that file's words are in the table.
struct entry {
  size_t next, count;
  char key[];
};
struct header {
  char magic[16];
  size_t used, entries, buckets, bucket_count;
};

static int file;
static size_t file_size;
static struct header* table;

static struct entry* entry_at(size_t offset) { return (struct entry*)((char*)table + offset); }
static size_t* buckets_at(size_t offset) { return (size_t*)((char*)table + offset); }

static void open_index(const char* path, int flags) {
  const struct header empty = {.magic = "wordindex 1", .used = sizeof empty};
  if ((file = open(path, flags, 0666)) < 0) err(1, "%s", path);
  if (lseek(file, 0, SEEK_END) == 0 && write(file, &empty, sizeof empty) < 0) err(1, "%s", path);
  file_size = lseek(file, 0, SEEK_END);
  table = mmap(NULL, file_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (table == MAP_FAILED) err(1, "%s", path);
  if (memcmp(table->magic, empty.magic, sizeof empty.magic) != 0) errx(1, "%s is no index", path);
}

// Returns the offset of new, zeroed bytes. The mapping may move.
static size_t allocate(size_t bytes) {
  const size_t offset = table->used, end = offset + (bytes + 7) / 8 * 8;
  if (end > file_size) {
    if (ftruncate(file, 2 * end) != 0) err(1, "cannot grow the index");
    table = mremap(table, file_size, 2 * end, MREMAP_MAYMOVE);
    if (table == MAP_FAILED) err(1, "cannot grow the index");
    file_size = 2 * end;
  }
  table->used = end;
  return offset;
}

static size_t* bucket_of(const char* key) {
  size_t hash = 5381;
  while (*key) hash = hash * 33 + (unsigned char)*key++;
  return &buckets_at(table->buckets)[hash % table->bucket_count];
}

static void link_entry(size_t offset) {
  size_t* bucket = bucket_of(entry_at(offset)->key);
  entry_at(offset)->next = *bucket;
  *bucket = offset;
}

static void add_buckets(void) {
  const size_t old = table->buckets, old_count = table->bucket_count;
  const size_t count = 4 * old_count + 101, buckets = allocate(count * sizeof(size_t));
  table->buckets = buckets;
  table->bucket_count = count;
  for (size_t n = 0; n < old_count; n++) {
    for (size_t offset = buckets_at(old)[n], next; offset; offset = next) {
      next = entry_at(offset)->next;
      link_entry(offset);
    }
  }
}

static struct entry* find_or_add(const char* key) {
  if (table->entries == table->bucket_count) add_buckets();
  for (size_t offset = *bucket_of(key); offset; offset = entry_at(offset)->next) {
    if (strcmp(entry_at(offset)->key, key) == 0) return entry_at(offset);
  }
  const size_t offset = allocate(sizeof(struct entry) + strlen(key) + 1);
  strcpy(entry_at(offset)->key, key);
  link_entry(offset);
  table->entries++;
  return entry_at(offset);
}

// A word is a run of ASCII letters and digits, and of bytes from other scripts.
static size_t read_word(FILE* text, char* word) {
  size_t length = 0;
  for (int c; (c = getc_unlocked(text)) != EOF && (isalnum(c) || c >= 128 || length == 0);) {
    if ((isalnum(c) || c >= 128) && length < longest_word) word[length++] = tolower(c);
  }
  word[length] = '\0';
  return length;
}

// The counts and the note of how far the file was read reach the disk together, or not at all.
static void commit(const char* path, size_t words) {
  find_or_add(path)->count = words;
  if (msync(table, file_size, MS_SYNC) != 0) err(1, "cannot commit");
}

static void add_file(const char* name) {
  char* path = realpath(name, NULL);
  FILE* text = path ? fopen(path, "r") : NULL;
  if (!text) err(1, "%s", name);
  const size_t done = find_or_add(path)->count;
  size_t words = 0;
  for (char word[longest_word + 1]; read_word(text, word);) {
    if (++words <= done) continue;
    find_or_add(word)->count++;
    if (words % words_a_commit == 0) commit(path, words);
  }
  if (ferror(text)) err(1, "%s", name);
  commit(path, words > done ? words : done);
  fclose(text);
  free(path);
}

static void print_counts(void) {
  size_t words = 0;
  for (size_t n = 0; n < table->bucket_count; n++) {
    for (size_t offset = buckets_at(table->buckets)[n]; offset; offset = entry_at(offset)->next) {
      const struct entry* entry = entry_at(offset);
      if (entry->key[0] == '/') {
        words += entry->count;
      } else {
        printf("%zu %s\n", entry->count, entry->key);
      }
    }
  }
  printf("%zu (total)\n", words);
}

int main(int argc, char** argv) {
  if (argc < 2) errx(2, "usage: wordindex INDEX [FILE...]");
  open_index(argv[1], argc > 2 ? O_RDWR | O_CREAT : O_RDWR);
  for (int n = 2; n < argc; n++) add_file(argv[n]);
  if (argc == 2) print_counts();
}
