/* A policy that safe_po trained. It is C99, allocates nothing, and needs only math.h.

   It has {{ footprint.flash }} bytes of constants. Its state and its arrays on the stack take {{ footprint.ram }} bytes.
   A step makes {{ footprint.multiplications }} multiplications, and calls tanh{{ f }} {{ footprint.tanh }} times.

   What it was trained and judged on:
{{ about }}
*/
#ifndef SAFE_PO_{{ name }}_H
#define SAFE_PO_{{ name }}_H

#ifdef __cplusplus
extern "C" {
#endif

#define {{ name }}_OBSERVATIONS {{ n.obs }}
#define {{ name }}_ACTIONS {{ n.actions }}

typedef struct {
    {{ real }} values[{{ n.state }}];
} {{ name }}_state;

/* Call this at the start of each episode. */
void {{ name }}_reset({{ name }}_state *state);

/* Call this at every step, with finite numbers in the environment's own units.
{% for part in parts %}
   obs[{{ part.first }}]{{ ' to obs[%d]' % (part.first + part.count - 1) if part.count > 1 }}: {{ part.label|comment }}{{ ', each choice as its number' if part.leaf.kind == 'choices' }}
{% endfor %}
{% for cost in cost_names %}
   costs[{{ loop.index0 }}]: what the last step cost of {{ cost|comment }}. The first step ignores it.
{% endfor %}
{% if masked %}
   mask: {{ n.outputs }} flags, one for each option, which are 0 where that is forbidden.
{% endif %}
*/
void {{ name }}_act({{ name }}_state *state, const {{ real }} *obs{{ ', const %s *costs' % real if memory.spent }}{{ ', const unsigned char *mask' if masked }}, {{ real if is_continuous else 'int' }} *action);

#ifdef __cplusplus
}
#endif

#endif
