/* The model's tail, as steps on floats. Each applies one operation to every place of its `sizes`. */

enum operation { COPY, ADD, SUB, MUL, DIV, MAX, MIN, EXP, LOG, SIGMOID, SUPPRESS };
enum { RANK = 6 };

/* It lies among the constants, or else in the caller's floats. A stride of 0 repeats it, or in a result reduces. */
struct operand {
    int is_constant;
    int32_t at, strides[RANK];
};

struct step {
    enum operation operation;
    uint32_t sizes[RANK];
    struct operand result, a, b;
};

/* If its count is 0, the float before it holds the count. */
struct named {
    const char *name;
    uint32_t at, count;
};

/* The build puts the design here. */

static const double LN2 = 0.6931471805599453;

/* These two spare a small processor the maths library. */
static double exponential(double x) {
    if (x != x) return x;
    x = larger(smaller(x, 100), -120); /* beyond a float's range */
    const int64_t power = (int64_t)(x / LN2);
    const uint64_t bits = (uint64_t)(power + 1023) << 52;
    double sum = 1, scale;
    for (int n = 12; n; n--) sum = 1 + sum * (x - (double)power * LN2) / n;
    memcpy(&scale, &bits, 8);
    return sum * scale;
}

/* Of a number that is at least 1. */
static double logarithm(double x) {
    double halvings = 0, sum = 0;
    for (; x > 1.5 && halvings < 200; x /= 2) halvings++;
    const double z = (x - 1) / (x + 1);
    for (int n = 15; n > 0; n -= 2) sum = sum * z * z + 2.0 / n;
    return halvings * LN2 + sum * z;
}

static float applied(enum operation operation, float a, float b) {
    switch (operation) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case MAX: return a > b ? a : b;
    case MIN: return a < b ? a : b;
    case EXP: return (float)exponential(a);
    case LOG: return (float)logarithm(a);
    case SIGMOID: return (float)(1 / (1 + exponential(-a)));
    default: return a;
    }
}

static void walk(const struct step *step, int axis, float *result, const float *a, const float *b) {
    const ptrdiff_t r = step->result.strides[axis], i = step->a.strides[axis], j = step->b.strides[axis];
    for (ptrdiff_t n = 0; n < (ptrdiff_t)step->sizes[axis]; n++) {
        if (axis < RANK - 1) walk(step, axis + 1, result + n * r, a + n * i, b + n * j);
        else result[n * r] = applied(step->operation, a[n * i], b[n * j]);
    }
}

/* The sizes are the batch, the classes, the boxes and the most to keep. The scores lie behind the boxes, and the two
 * limits behind those. The result is its count, and then a row of batch, class and box for each that is kept. */
static void suppress_all(const uint32_t *sizes, float *result, float *boxes) {
    float *scores = boxes + 4 * sizes[0] * sizes[2], *row = result + 1;
    const float *limits = scores + sizes[0] * sizes[1] * sizes[2];
    for (uint32_t n = 0; n < sizes[0] * sizes[1]; n++, scores += sizes[2]) {
        for (uint32_t kept = 0; kept < sizes[3]; kept++, row += 3) {
            const size_t box = take_best(boxes + 4 * (n / sizes[1]) * sizes[2], scores, sizes[2], limits[1], limits[0]);
            if (box == sizes[2]) break;
            row[0] = (float)(n / sizes[1]), row[1] = (float)(n % sizes[1]), row[2] = (float)box;
        }
    }
    result[0] = (float)(row - result - 1);
}

accel_status accel_run_tail(accel_device *device, float *floats) {
    if (!device->has_this_tail) return ACCEL_OTHER_TAIL;
    for (const struct named *input = tail_inputs; input->name; input++) {
        const accel_status status = accel_get_output(device, input->name, floats + input->at, input->count);
        if (status != ACCEL_OK) return status;
    }
    for (const struct step *step = steps; step->sizes[0]; step++) {
        const float *a = (step->a.is_constant ? constants : floats) + step->a.at;
        const float *b = (step->b.is_constant ? constants : floats) + step->b.at;
        if (step->operation == SUPPRESS) suppress_all(step->sizes, floats + step->result.at, floats + step->a.at);
        else walk(step, 0, floats + step->result.at, a, b);
    }
    return ACCEL_OK;
}

const float *accel_result(const float *floats, const char *name, size_t *count) {
    const struct named *result = tail_results;
    while (result->name && strcmp(result->name, name)) result++;
    *count = result->name && !result->count ? (size_t)floats[result->at - 1] : result->count;
    return result->name ? floats + result->at : NULL;
}
