//! Charts, overlays and templates are never judged as if they were whole.

use crate::support::*;

#[test]
fn a_chart_gets_the_command_that_renders_it() {
    let folder = Folder::with([
        ("charts/my web/Chart.yaml", "apiVersion: v2\nname: web\n"),
        ("charts/my web/templates/app.yaml", &app("{}")),
        ("charts/my web/templates/more.yaml", "{{- if .Values.more }}\napiVersion: v1\n{{- end }}\n"),
    ]);
    let run = folder.check("--format json");
    assert_eq!((run.code, run.findings(&["rule"])), (2, vec![]));
    assert!(run.stderr.contains("helm template 'charts/my web' | scaleguard check -"), "{}", run.stderr);

    folder.write("plain/app.yaml", app(REQUESTS));
    let run = folder.check("--format json");
    assert_eq!((run.code, run.rows("notices", &["kind", "file"])), (0, vec!["skipped charts/my web".into()]));
}

#[test]
fn an_overlay_and_its_base_are_not_judged_apart() {
    let patch =
        "apiVersion: autoscaling/v2beta2\nkind: HorizontalPodAutoscaler\nmetadata: {name: web}\nspec: {minReplicas: 2}";
    let base = app("{}").replace("autoscaling/v2", "autoscaling/v2beta2");
    let folder = Folder::with([
        ("base/kustomization.yaml", "resources: [app.yaml]"),
        ("base/app.yaml", &base),
        ("prod/kustomization.yaml", "resources: [../base]\npatches: [{path: patches/hpa.yaml}, {path: web.yaml}]"),
        ("prod/patches/hpa.yaml", patch),
        ("prod/web.yaml", &deployment("web", REQUESTS)),
    ]);
    for (path, expected) in [(".", &["removed-api base/app.yaml"][..]), ("prod", &[]), ("prod/patches/hpa.yaml", &[])] {
        let run = folder.check(&format!("--fix --format json {path}"));
        assert_eq!(run.findings(&["rule", "file"]), expected, "{path}");
        assert!(run.code == 2 && run.stderr.contains("kubectl kustomize prod | scaleguard check -"), "{}", run.stderr);
    }
    assert_eq!(folder.read("base/app.yaml"), base, "the patch names the old version");
}

#[test]
fn a_kustomization_that_only_lists_files_is_whole() {
    let folder =
        Folder::with([("kustomization.yaml", "namespace: shop\nresources: [app.yaml]"), ("app.yaml", &app("{}"))]);
    assert_eq!(folder.findings(), ["error missing-requests app.yaml"]);
}

#[test]
fn a_placeholder_is_no_fault() {
    let placeholders = [
        ("maxReplicas: 5", "maxReplicas: ${MAX}"),
        ("maxReplicas: 5", "maxReplicas: {{ .Values.max }}"),
        ("  maxReplicas: 5", "  {{- with .Values.max }}\n  maxReplicas: 5\n  {{- end }}"),
        ("cpu: 100m", "cpu: $(CPU)"),
        ("cpu: 100m", "cpu: ${CPU}"),
    ];
    for (value, placeholder) in placeholders {
        let run = check_file(app(REQUESTS).replace(value, placeholder)).readable();
        assert_eq!(
            (run.findings(&["rule"]), run.rows("notices", &["kind"])),
            (vec![], vec!["skipped".into()]),
            "{placeholder}"
        );
    }
    let alert = "apiVersion: v1\nkind: ConfigMap\ndata:\n  alert: '{{ $labels.pod }}'\n  a: echo $(date) ${USER}: c\n";
    assert_eq!(check_file(alert).rows("notices", &["kind"]), ["broken"]);
}
