//! Argo CD's Application.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use globset::{Glob, GlobMatcher};
use serde_json::{Map, Value, json};

use super::{Context, Delivery, UnbuiltRelease, components, copy_fields, locate, wildcards};
use crate::check::{
    input,
    render::{ChartReference, Overlay, Recipe, Release, RemoteChart, Values, kustomization_file},
    yaml::{self, Json},
};

const OWN_CLUSTER: [&str; 3] = ["", "https://kubernetes.default.svc", "in-cluster"];

struct Application<'a, 'c> {
    name: &'a str,
    namespace: &'a str,
    sources: Vec<&'a Value>,
    file: &'a Path,
    context: &'a Context<'c>,
}

/// One delivery for each source that makes manifests.
pub fn application(object: &Value, file: &Path, context: &Context) -> Vec<Delivery> {
    let application = Application::new(object, file, context);
    let (name, namespace) = (application.name, application.namespace);
    let destination = &object["spec"]["destination"];
    let cluster = destination["server"]
        .text_or(destination["name"].text())
        .trim_end_matches('/');

    let makes_manifests = |source: &&&Value| {
        source["ref"].is_null() || !source["path"].text_or(source["chart"].text()).is_empty()
    };
    let deliver = |(number, source): (usize, &&Value)| {
        let recipe = application.recipe(source);
        let unbuilt = recipe.is_err().then(|| application.unbuilt_release(source));
        let files = source["helm"]["valueFiles"].items().map(Json::text);
        Delivery {
            namespace: namespace.into(),
            cluster: if OWN_CLUSTER.contains(&cluster) {
                None
            } else {
                Some(cluster.into())
            },
            source_number: Some(number),
            missing_values: files
                .filter(|it| is_encrypted(it))
                .map(Into::into)
                .collect(),
            unbuilt: Vec::from_iter(unbuilt.flatten()),
            ..Delivery::new(format!("Application {name}"), recipe)
        }
    };
    application
        .sources
        .iter()
        .filter(makes_manifests)
        .enumerate()
        .map(deliver)
        .collect()
}

/// For an Application that still has parameters in it.
pub fn unbuilt_releases(object: &Value, file: &Path, context: &Context) -> Vec<UnbuiltRelease> {
    let application = Application::new(object, file, context);
    let sources = application.sources.iter();
    sources
        .filter_map(|source| application.unbuilt_release(source))
        .collect()
}

impl<'a, 'c> Application<'a, 'c> {
    fn new(object: &'a Value, file: &'a Path, context: &'a Context<'c>) -> Self {
        let spec = &object["spec"];
        let mut sources: Vec<_> = spec["sources"].items().collect();
        if sources.is_empty() {
            sources.extend(spec.get("source"));
        }
        Self {
            name: object["metadata"]["name"].text(),
            namespace: spec["destination"]["namespace"].text(),
            sources,
            file,
            context,
        }
    }

    fn recipe(&self, source: &Value) -> Result<Recipe> {
        if let Some(chart) = remote_chart(source) {
            return self.release(ChartReference::Remote(chart), source);
        }
        let url = source["repoURL"].text();
        ensure!(
            source["plugin"].is_null(),
            "it uses a plugin, and plugins are not run"
        );
        let (_, folder) = locate(self.context, self.file, url, source["path"].text_or("."))?;
        let source = &self.with_overrides(source, &folder);
        let is_directory = source["directory"].is_object();
        let has_chart = folder.join("Chart.yaml").is_file() && source["kustomize"].is_null();
        if has_chart && !is_directory {
            self.release(ChartReference::Local(folder), source)
        } else if kustomization_file(&folder).is_some() && !is_directory {
            overlay(&folder, &source["kustomize"]).map(Recipe::Kustomize)
        } else {
            files_in(&folder, &source["directory"], self.context).map(Recipe::Files)
        }
    }

    /// Argo CD merges these two files of a source's folder into the source.
    fn with_overrides(&self, source: &Value, folder: &Path) -> Value {
        let mut source = source.clone();
        for name in [
            ".argocd-source.yaml".into(),
            format!(".argocd-source-{}.yaml", self.name),
        ] {
            let text = fs::read_to_string(folder.join(name)).unwrap_or_default();
            for patch in yaml::values(&text).iter().filter(|it| it.is_object()) {
                json_patch::merge(&mut source, patch);
            }
        }
        source
    }

    fn release(&self, chart: ChartReference, source: &Value) -> Result<Recipe> {
        let helm = &source["helm"];
        let name = helm["releaseName"].text_or(self.name);
        let mut release = Release::new(chart, name, helm["namespace"].text_or(self.namespace));
        release.values = self.values_files(source)?;
        release.values.extend(inline_values(helm));
        if let Some(version) = helm.get("kubeVersion") {
            release
                .flags
                .push(format!("--kube-version={}", version.scalar()));
        }
        for version in helm["apiVersions"].items() {
            release
                .flags
                .push(format!("--api-versions={}", version.text()));
        }
        Ok(Recipe::Helm(Box::new(release)))
    }

    /// Each file is passed once. One that is named takes that place, and not its place in a pattern.
    fn values_files(&self, source: &Value) -> Result<Vec<Values>> {
        let helm = &source["helm"];
        let written = helm["valueFiles"].items().map(Json::text);
        let written = written.filter(|path| !is_encrypted(path));
        let matches: Vec<_> = written
            .map(|path| self.with_variables(path))
            .map(|path| (self.files_matching(&path, source), path))
            .collect();
        let named: HashSet<_> = matches
            .iter()
            .filter(|(_, path)| !wildcards::is_pattern(path))
            .flat_map(|(files, _)| files.clone())
            .collect();
        let (mut values, mut passed) = (Vec::new(), HashSet::new());
        for (mut files, path) in matches {
            let is_pattern = wildcards::is_pattern(&path);
            if remote_chart(source).is_some() && !path.starts_with('$') {
                ensure!(
                    !is_pattern,
                    "{path} is a pattern inside a remote chart, which is not supported"
                );
                values.push(Values::ChartFile(path));
                continue;
            }
            ensure!(
                !files.is_empty() || helm["ignoreMissingValueFiles"] == true,
                "its values file {path} is not in this repository"
            );
            if is_pattern {
                files.retain(|file| !named.contains(file));
            }
            files.retain(|file| passed.insert(file.clone()));
            values.extend(files.into_iter().map(Values::File));
        }
        Ok(values)
    }

    /// Fills in those variables of Argo CD's build environment that the Application shows.
    fn with_variables(&self, path: &str) -> String {
        let mut path = path.to_owned();
        // The longer name comes first, because it begins with the shorter.
        for (name, value) in [
            ("ARGOCD_APP_NAMESPACE", self.namespace),
            ("ARGOCD_APP_NAME", self.name),
        ] {
            path = path
                .replace(&format!("${{{name}}}"), value)
                .replace(&format!("${name}"), value);
        }
        path
    }

    /// `None` for a source that sets no values.
    fn unbuilt_release(&self, source: &Value) -> Option<UnbuiltRelease> {
        let (helm, plugin) = (&source["helm"], &source["plugin"]);
        if helm.is_null() && plugin.is_null() {
            return None;
        }
        let (url, path) = (source["repoURL"].text(), source["path"].text_or("."));
        let mut release = UnbuiltRelease::of_chart(self.context, self.file, url, path);
        // A plugin is given its values, or the names of their files, in settings of its own.
        let settings = strings_in(plugin);
        let words = settings
            .iter()
            .flat_map(|it| it.split([' ', '\n', '=', ',']));
        let plugin_files = words.filter(|word| input::has_manifest_name(Path::new(word)));
        for file in helm["valueFiles"]
            .items()
            .map(Json::text)
            .chain(plugin_files)
        {
            let path = self.with_variables(file);
            release.add_files(&path, self.files_matching(&path, source));
        }
        release
            .values
            .extend(settings.iter().map(|text| Values::Text(text.to_string())));
        release.values.extend(inline_values(helm));
        Some(release)
    }

    fn files_matching(&self, path: &str, source: &Value) -> Vec<PathBuf> {
        let in_source = |source: &Value, path: &str| {
            wildcards::in_repository(self.context, self.file, source["repoURL"].text(), path)
        };
        if let Some((name, path)) = path.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            let named = self.sources.iter().filter(|source| source["ref"] == name);
            named.flat_map(|source| in_source(source, path)).collect()
        } else if path.starts_with('/') {
            in_source(source, path)
        } else {
            let folders = in_source(source, source["path"].text_or("."));
            folders
                .iter()
                .flat_map(|it| wildcards::in_folder(it, path))
                .collect()
        }
    }
}

fn remote_chart(source: &Value) -> Option<RemoteChart> {
    let url = source["repoURL"].text();
    let (repository, name) = match source["chart"].text() {
        // An OCI source names its chart at the end of its URL.
        "" if url.starts_with("oci://") && source["helm"].is_object() => url.rsplit_once('/')?,
        "" => return None,
        name => (url, name),
    };
    let scheme = if url.contains("://") { "" } else { "oci://" };
    Some(RemoteChart {
        repository: format!("{scheme}{repository}"),
        name: name.into(),
        version: source["targetRevision"].scalar(),
    })
}

/// Whether a values file is read through helm-secrets, as `secrets://prod.yaml` is.
fn is_encrypted(file: &str) -> bool {
    file.starts_with("secrets") && file.contains("://")
}

fn inline_values(helm: &Value) -> impl Iterator<Item = Values> {
    // `valuesObject` replaces `values`. The two are not merged.
    let text = match &helm["valuesObject"] {
        object @ Value::Object(_) => object.to_string(),
        _ => helm["values"].text().into(),
    };
    [Values::Text(text)]
        .into_iter()
        .chain(helm["parameters"].items().map(parameter))
}

fn strings_in(value: &Value) -> Vec<&str> {
    let inner = value.items().chain(value.fields().map(|(_, it)| it));
    inner.flat_map(strings_in).chain(value.as_str()).collect()
}

fn parameter(parameter: &Value) -> Values {
    let mut value = parameter["value"].scalar();
    // Only a list in braces keeps its commas as separators.
    if !value.starts_with('{') {
        value = value.replace("\\,", ",").replace(',', "\\,");
    }
    let setting = format!("{}={value}", parameter["name"].text());
    if parameter["forceString"] == true {
        Values::SetString(setting)
    } else {
        Values::Set(setting)
    }
}

fn overlay(folder: &Path, options: &Value) -> Result<Overlay> {
    let mut fields = Map::new();
    let keys = ["namePrefix", "nameSuffix", "namespace", "commonAnnotations"];
    copy_fields(options, &keys, &mut fields);
    if let Some(pairs) = options.get("commonLabels") {
        let selectors = options["labelWithoutSelector"] != true;
        fields.insert(
            "labels".into(),
            json!([{"pairs": pairs, "includeSelectors": selectors}]),
        );
    }
    let replicas = options["replicas"].items().map(|replica| {
        json!({"name": replica["name"], "count": replica["count"].scalar().parse::<i64>().ok()})
    });
    fields.insert("replicas".into(), replicas.collect());

    let mut patches = Vec::new();
    for patch in options["patches"].items() {
        let mut inline = Map::new();
        copy_fields(patch, &["patch", "target", "options"], &mut inline);
        if let Some(path) = patch["path"].as_str() {
            let text = fs::read_to_string(folder.join(path));
            inline.insert(
                "patch".into(),
                text.with_context(|| format!("cannot read {path}"))?.into(),
            );
        }
        patches.push(inline);
    }
    fields.insert("patches".into(), patches.into());

    let components = components(folder, options)?;
    Ok(Overlay {
        resources: vec![folder.into()],
        components,
        fields,
    })
}

fn files_in(folder: &Path, options: &Value, context: &Context) -> Result<Vec<PathBuf>> {
    let matcher = |key: &str| -> Result<Option<GlobMatcher>> {
        match options[key].text() {
            "" => Ok(None),
            pattern => Ok(Some(Glob::new(pattern)?.compile_matcher())),
        }
    };
    let (include, exclude) = (matcher("include")?, matcher("exclude")?);
    let max_depth = if options["recurse"] == true {
        None
    } else {
        Some(1)
    };
    let mut files = Vec::new();
    for entry in context
        .repositories
        .walk(folder)
        .max_depth(max_depth)
        .build()
    {
        let path = entry?.into_path();
        let inner = path.strip_prefix(folder)?;
        if include.as_ref().is_some_and(|glob| !glob.is_match(inner))
            || exclude.as_ref().is_some_and(|glob| glob.is_match(inner))
            || !path.is_file()
        {
            continue;
        }
        let is_jsonnet = path
            .extension()
            .is_some_and(|extension| extension == "jsonnet");
        ensure!(!is_jsonnet, "it uses Jsonnet, which is not rendered");
        if input::has_manifest_name(&path) {
            files.push(fs::canonicalize(path)?);
        }
    }
    Ok(files)
}
