// The order of the rows in some epochs, which lie in a ring of `held`. A group's second index counts them from `first`.
//
// A Feistel network permutes the cells of a grid that is `across` wide, and a little larger than the rows.

#include "common/hashing.cl"

INLINE uint moved(uint key, uint by, uint place, uint size) {
    place += (ulong)hashed(key, by) * size >> 32;
    return place >= size ? place - size : place;
}

__kernel void order_rows(const int rows, const int across, const int key, const int first, const int first_slot,
                         const int held, __global int *order) {
    const uint epoch = get_group_id(1), epoch_key = hashed(key, first + epoch), down = CEIL_DIV(rows, across);
    const uint4 keys = (uint4)(hashed(epoch_key, 0), hashed(epoch_key, 1), hashed(epoch_key, 2), hashed(epoch_key, 3));
    order += (first_slot + epoch) % held * (size_t)rows;
    // A CPU's lone items each take one unbroken stretch.
    const int share = CEIL_DIV(rows, (int)get_num_groups(0)), start = get_group_id(0) * share;
    for (int position = start + get_local_id(0); position < min(start + share, rows); position += get_local_size(0)) {
        uint row = position;
        do {
            uint x = row % across, y = row / across;
            x = moved(keys.x, y, x, across), y = moved(keys.y, x, y, down);
            x = moved(keys.z, y, x, across), y = moved(keys.w, x, y, down);
            row = y * across + x;
        } while (row >= rows);
        order[position] = row;
    }
}
