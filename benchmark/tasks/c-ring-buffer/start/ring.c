#include "ring.h"
#include <string.h>

void ring_init(struct ring *ring, unsigned char *storage, size_t capacity) {
    *ring = (struct ring){.bytes = storage, .capacity = capacity};
}

size_t ring_used(const struct ring *ring) {
    return (ring->tail - ring->head) % ring->capacity;
}

size_t ring_write(struct ring *ring, const unsigned char *from, size_t count) {
    size_t room = ring->capacity - ring_used(ring);
    if (count > room) count = room;
    size_t first = ring->capacity - ring->tail;
    if (first > count) first = count;
    memcpy(ring->bytes + ring->tail, from, first);
    memcpy(ring->bytes, from, count - first);
    ring->tail = (ring->tail + count) % ring->capacity;
    return count;
}

size_t ring_read(struct ring *ring, unsigned char *to, size_t count) {
    if (count > ring_used(ring)) count = ring_used(ring);
    for (size_t i = 0; i < count; i++) to[i] = ring->bytes[(ring->head + i) & (ring->capacity - 1)];
    ring->head = (ring->head + count) % ring->capacity;
    return count;
}
