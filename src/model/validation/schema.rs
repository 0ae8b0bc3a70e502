//! The fields in the spec of an HPA and of a ScaledObject, and the values that the API server accepts in them.

use Shape::{Amount, Anything, Count, Fields, List, Name, OneOf, PositiveAmount, Strings, Word};

pub enum Shape {
    Anything,
    /// Any string.
    Word,
    /// A string that is not empty.
    Name,
    OneOf(&'static [&'static str]),
    /// A whole number from the first to the second.
    Count(i32, i32),
    Amount,
    PositiveAmount,
    /// A map with any keys, whose values are strings.
    Strings,
    List(&'static Shape),
    Fields(&'static [Field]),
}

pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
}

const fn required(name: &'static str, shape: Shape) -> Field {
    Field {
        name,
        shape,
        required: true,
    }
}

const fn optional(name: &'static str, shape: Shape) -> Field {
    Field {
        name,
        shape,
        required: false,
    }
}

/// Each type of metric, with the field that describes it.
pub const SOURCES: [(&str, &str); 5] = [
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
    ("Pods", "pods"),
    ("Object", "object"),
    ("External", "external"),
];

const POSITIVE: Shape = Count(1, i32::MAX);
const REFERENCE: Shape = Fields(&[
    optional("apiVersion", Word),
    required("kind", Name),
    required("name", Name),
]);
const TARGET_REF: Field = required("scaleTargetRef", REFERENCE);
const MIN: Field = optional("minReplicas", Count(0, i32::MAX));
const MAX: Field = required("maxReplicas", POSITIVE);

pub const V1: &[Field] = &[
    TARGET_REF,
    MIN,
    MAX,
    optional("targetCPUUtilizationPercentage", POSITIVE),
];
pub const V2: &[Field] = &[
    TARGET_REF,
    MIN,
    MAX,
    optional("metrics", List(&METRIC)),
    optional("behavior", BEHAVIOR),
];
/// No server takes this version any more, so its metrics are judged once they are converted.
pub const V2_BETA1: &[Field] = &[
    TARGET_REF,
    MIN,
    MAX,
    optional("metrics", Anything),
    optional("behavior", BEHAVIOR),
];

const METRIC: Shape = Fields(&[
    required(
        "type",
        OneOf(&[
            SOURCES[0].0,
            SOURCES[1].0,
            SOURCES[2].0,
            SOURCES[3].0,
            SOURCES[4].0,
        ]),
    ),
    optional("resource", Fields(&[required("name", Name), TARGET])),
    optional(
        "containerResource",
        Fields(&[required("name", Name), required("container", Name), TARGET]),
    ),
    optional("pods", Fields(&[IDENTIFIER, TARGET])),
    optional(
        "object",
        Fields(&[required("describedObject", REFERENCE), IDENTIFIER, TARGET]),
    ),
    optional("external", Fields(&[IDENTIFIER, TARGET])),
]);

const IDENTIFIER: Field = required(
    "metric",
    Fields(&[required("name", Name), optional("selector", SELECTOR)]),
);
const SELECTOR: Shape = Fields(&[
    optional("matchLabels", Anything),
    optional("matchExpressions", Anything),
]);

const TARGET: Field = required(
    "target",
    Fields(&[
        required("type", OneOf(&["Utilization", "Value", "AverageValue"])),
        optional("averageUtilization", POSITIVE),
        optional("averageValue", PositiveAmount),
        optional("value", PositiveAmount),
    ]),
);

const BEHAVIOR: Shape = Fields(&[
    optional("scaleUp", SCALING_RULES),
    optional("scaleDown", SCALING_RULES),
]);

pub const SCALING_RULES: Shape = Fields(&[
    optional("stabilizationWindowSeconds", Count(0, 3600)),
    optional("selectPolicy", OneOf(&["Max", "Min", "Disabled"])),
    optional("policies", List(&POLICY)),
    optional("tolerance", Amount),
]);

const POLICY: Shape = Fields(&[
    required("type", OneOf(&["Pods", "Percent"])),
    required("value", POSITIVE),
    required("periodSeconds", Count(1, 1800)),
]);

const NOT_NEGATIVE: Shape = Count(0, i32::MAX);

/// The fields that are `Anything` here are validated in the model, also at the write.
pub const SCALED_OBJECT: Shape = Fields(&[
    optional(
        "scaleTargetRef",
        Fields(&[
            optional("apiVersion", Word),
            optional("kind", Word),
            optional("name", Anything),
            optional("envSourceContainerName", Word),
        ]),
    ),
    optional("minReplicaCount", NOT_NEGATIVE),
    optional("maxReplicaCount", Anything),
    optional("idleReplicaCount", NOT_NEGATIVE),
    optional("pollingInterval", NOT_NEGATIVE),
    optional("cooldownPeriod", NOT_NEGATIVE),
    optional("initialCooldownPeriod", NOT_NEGATIVE),
    optional("triggers", List(&TRIGGER)),
    optional(
        "fallback",
        Fields(&[
            required("failureThreshold", NOT_NEGATIVE),
            required("replicas", NOT_NEGATIVE),
            optional("behavior", Word),
        ]),
    ),
    optional(
        "advanced",
        Fields(&[
            optional(
                "horizontalPodAutoscalerConfig",
                Fields(&[
                    optional("name", Word),
                    optional("behavior", BEHAVIOR_FIELDS),
                ]),
            ),
            optional("restoreToOriginalReplicaCount", Anything),
            optional("scalingModifiers", Strings),
        ]),
    ),
]);

const TRIGGER: Shape = Fields(&[
    optional("type", Anything),
    optional("name", Word),
    optional("metricType", Anything),
    optional("useCachedMetrics", Anything),
    optional(
        "authenticationRef",
        Fields(&[required("name", Word), optional("kind", Word)]),
    ),
    required("metadata", Strings),
]);

/// Only the names of the fields. The CRD accepts values that an HPA may not have, and KEDA then
/// fails, unless the ScaledObject is paused.
const BEHAVIOR_FIELDS: Shape = Fields(&[
    optional("scaleUp", SCALING_RULES_FIELDS),
    optional("scaleDown", SCALING_RULES_FIELDS),
]);

const SCALING_RULES_FIELDS: Shape = Fields(&[
    optional("stabilizationWindowSeconds", Anything),
    optional("selectPolicy", Anything),
    optional("policies", Anything),
    optional("tolerance", Anything),
]);
