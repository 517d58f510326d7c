{% set sample = 2 %}
{% set spent = 2 + n.actions %}
{% set seen = spent + memory.spent|length %}
/* Written by safe_po. {{ name }}.h says how to call it, and what it was judged on. */
#include <math.h>

#include "{{ name }}.h"

static const {{ real }} mean[] = {
    {{ mean|reals }}};
static const {{ real }} mean_rest[] = {
    {{ mean_rest|reals }}};
static const {{ real }} scale[] = {
    {{ (1 / std)|reals }}};
{% for weight, bias in layers %}
static const {{ real }} weights_{{ loop.index }}[] = {
    {{ weight.T|reals }}};
static const {{ real }} biases_{{ loop.index }}[] = {
    {{ bias|reals }}};
{% endfor %}
{% if is_continuous %}
static const {{ real }} centre[] = { {{- head.centre|reals -}} };
static const {{ real }} half_range[] = { {{- head.half_range|reals -}} };
static const {{ real }} low[] = { {{- bounds[0]|reals -}} };
static const {{ real }} high[] = { {{- bounds[1]|reals -}} };

static {{ real }} clip({{ real }} value, {{ real }} least, {{ real }} most)
{
    return value > most ? most : value >= least ? value : least;
}
{% else %}
static const int options[] = { {{- head.layout.counts|wholes -}} };
static const int first_option[] = { {{- head.layout.starts|wholes -}} };
{% endif %}

static void layer(const {{ real }} *weights, const {{ real }} *biases, const {{ real }} *in, int inputs, {{ real }} *out, int outputs, int is_hidden)
{
    for (int unit = 0; unit < outputs; unit++, weights += inputs) {
        {{ real }} sum = 0;
        for (int i = 0; i < inputs; i++) sum += weights[i] * in[i];
        sum += biases[unit];
        out[unit] = is_hidden ? tanh{{ f }}(sum) : sum;
    }
}

/* From the network's inputs to its choice for each action, before that is brought within its bounds. */
static void decide(const {{ real }} *inputs{{ ', const unsigned char *mask' if masked }}, {{ real }} *sample)
{
    {{ real }} units[2][{{ n.widest }}];
    const {{ real }} *outputs = units[{{ layers|length % 2 }}];
    for (int i = 0; i < {{ n.inputs }}; i++) units[0][i] = (inputs[i] - mean[i] - mean_rest[i]) * scale[i];
{% for weight, bias in layers %}
    layer(weights_{{ loop.index }}, biases_{{ loop.index }}, units[{{ loop.index0 % 2 }}], {{ weight|length }}, units[{{ loop.index % 2 }}], {{ bias|length }}, {{ 0 if loop.last else 1 }});
{% endfor %}
{% if is_continuous %}
    for (int i = 0; i < {{ n.actions }}; i++) sample[i] = outputs[i];
{% else %}
    for (int i = 0, start = 0; i < {{ n.actions }}; start += options[i++]) {
        int best = -1;
        for (int k = 0; k < options[i]; k++)
            if ({{ 'mask[start + k] && (' if masked }}best < 0 || outputs[start + k] > outputs[start + best]{{ ')' if masked }}) best = k;
        sample[i] = ({{ real }})(best < 0 ? 0 : best);
    }
{% endif %}
}

void {{ name }}_reset({{ name }}_state *state)
{
    for (int i = 0; i < {{ n.state }}; i++) state->values[i] = 0;
}

void {{ name }}_act({{ name }}_state *state, const {{ real }} *obs{{ ', const %s *costs' % real if memory.spent }}{{ ', const unsigned char *mask' if masked }}, {{ real if is_continuous else 'int' }} *action)
{
    {{ real }} inputs[{{ n.inputs }}], *next = inputs;
{% if memory.is_needed %}
    /* The state: the step, the steps for which the sample is still held, that sample, each cost so far, and the last inputs. */
    {{ real }} *kept = state->values, *sample = kept + {{ sample }};
{% else %}
    {{ real }} sample[{{ n.actions }}];
    (void)state;
{% endif %}

{% for part in parts %}
{% if part.leaf.kind == 'numbers' %}
    for (int i = 0; i < {{ part.count }}; i++) *next++ = obs[{{ part.first }} + i];
{% else %}
{% for count in part.leaf.counts %}
    for (int k = 0; k < {{ count }}; k++) *next++ = obs[{{ part.first + loop.index0 }}] == ({{ real }})(k + {{ part.leaf.starts[loop.index0] }}) ? 1 : 0;
{% endfor %}
{% endif %}
{% endfor %}
{% if memory.history > 1 %}
    /* How the observation changed since the last decision, the action that was taken, and the steps before. */
    for (int i = 0; i < {{ n.features }}; i++) *next++ = kept[0] > 0 ? inputs[i] - kept[{{ seen }} + i] : 0;
{% if head.kind == 'squashed' %}
    for (int i = 0; i < {{ n.actions }}; i++) *next++ = tanh{{ f }}(sample[i]);
{% elif is_continuous %}
{% for least, most in head.sample_bounds.T %}
    *next++ = kept[0] > 0 ? clip(sample[{{ loop.index0 }}], {{ least|reals }}, {{ most|reals }}) : 0;
{% endfor %}
{% else %}
    for (int i = 0; i < {{ n.actions }}; i++)
        for (int k = 0; k < options[i]; k++) *next++ = kept[0] > 0 && sample[i] == ({{ real }})k ? 1 : 0;
{% endif %}
    for (int i = {{ seen + n.features }}; i < {{ n.state }}; i++) *next++ = kept[i];
{% endif %}
{% if memory.horizon %}
    *next++ = kept[0] < {{ memory.horizon }} ? kept[0] / {{ memory.horizon }} : 1;
{% endif %}
{% for cost in memory.spent %}
    if (kept[0] > 0) kept[{{ spent + loop.index0 }}] += {% if cost.discount < 1 %}pow{{ f }}({{ cost.discount|reals }}, kept[0] - 1) * {% endif %}costs[{{ loop.index0 }}] / {{ cost.unit|reals }};
    *next++ = kept[{{ spent + loop.index0 }}];
{% endfor %}

{% if memory.is_needed %}
    if (kept[1] < 1) {
        decide(inputs{{ ', mask' if masked }}, sample);
{% if memory.history > 1 %}
        for (int i = {{ seen }}; i < {{ n.state }}; i++) kept[i] = inputs[i - {{ seen }}];
{% endif %}
        kept[1] = {{ memory.action_repeat }};
    }
    kept[0] += 1;
    kept[1] -= 1;
{% else %}
    decide(inputs{{ ', mask' if masked }}, sample);
{% endif %}
    for (int i = 0; i < {{ n.actions }}; i++)
{% if is_continuous %}
        action[i] = clip(centre[i] + half_range[i] * {{ 'tanh%s(sample[i])' % f if head.kind == 'squashed' else 'sample[i]' }}, low[i], high[i]);
{% else %}
        action[i] = first_option[i] + (int)sample[i];
{% endif %}
}
