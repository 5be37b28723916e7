/* Non-maximum suppression. */

/* The length that two spans share. Each is given by its ends, two floats apart, in either order. */
static double shared(const float *a, const float *b) {
    const double start = larger(smaller(a[0], a[2]), smaller(b[0], b[2]));
    return larger(smaller(larger(a[0], a[2]), larger(b[0], b[2])) - start, 0);
}

static double common_area(const float *a, const float *b) { return shared(a, b) * shared(a + 1, b + 1); }

/* The best box that is left, or `count`. It and those that overlap it too much lose their scores. */
static size_t take_best(const float *boxes, float *scores, size_t count, float least_score, float most_overlap) {
    size_t best = count;
    least_score = (float)larger(least_score, -FLT_MAX);
    for (size_t n = 0; n < count; n++)
        if (scores[n] > (best < count ? scores[best] : least_score)) best = n;
    for (size_t n = 0; n < count && best < count; n++) {
        if (!(scores[n] > least_score)) continue;
        const float *a = boxes + 4 * best, *b = boxes + 4 * n;
        const double both = common_area(a, b), either = common_area(a, a) + common_area(b, b) - both;
        if (n == best || both > most_overlap * either) scores[n] = -FLT_MAX;
    }
    return best;
}

size_t accel_suppress(const float *boxes, float *scores, size_t count, float least_score, float most_overlap,
                      size_t *kept, size_t most) {
    size_t found = 0;
    while (found < most && (kept[found] = take_best(boxes, scores, count, least_score, most_overlap)) < count) found++;
    return found;
}
