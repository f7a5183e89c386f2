//! Applies an action to the selected workloads of a file, and puts the file together again.

use serde_json::Value;

use super::{
    action::{Action, Outcome},
    admission::admission_objects_in,
    encoding,
    file::{DocumentError, Manifest, ManifestError, ManifestFile},
    objects::{ManifestObject, objects_in},
};
use crate::inject::yaml::Rewritten;

/// A file after an action, and what to tell the user about it.
pub struct RewrittenFile {
    /// The whole file, in the encoding of the input.
    pub output: Vec<u8>,
    /// What became of each selected workload.
    pub workloads: Vec<WorkloadReport>,
    /// The selectors that name no workload of this file.
    pub unmatched: Vec<String>,
    /// The first line of each document that lost its comments and layout.
    pub reformatted: Vec<usize>,
    /// The first line of each ClusterServiceVersion of OLM, whose Deployments are passed over.
    pub olm_bundles: Vec<usize>,
}

/// What became of one workload.
pub struct WorkloadReport {
    /// The line of the input at which the workload starts.
    pub line: usize,
    pub kind: String,
    pub name: String,
    pub outcome: Outcome,
}

/// Applies `action` to the workloads that `selectors` name, or to all if there are no selectors.
///
/// A selector is `NAME` or `KIND/NAME`.
pub fn rewrite(
    input: &[u8],
    action: Action,
    selectors: &[String],
) -> Result<RewrittenFile, ManifestError> {
    let file = ManifestFile::decode(input)?;
    let manifests = file.parse()?;
    let mut rewriter = Rewriter {
        file: &file,
        action,
        selectors,
        admission_objects: admission_objects_in(&manifests),
        workloads: Vec::new(),
        unmatched: selectors.to_vec(),
        reformatted: Vec::new(),
        olm_bundles: Vec::new(),
    };
    let mut text = String::new();
    let mut copied_to = 0;
    for manifest in &manifests {
        if let Some(changed) = rewriter.change_workloads(manifest) {
            text += &file.text[copied_to..manifest.range.start];
            text += &rewriter.write(manifest, &changed)?;
            copied_to = manifest.range.end;
        }
    }
    text += &file.text[copied_to..];
    Ok(RewrittenFile {
        output: encoding::encode(text, file.encoding),
        workloads: rewriter.workloads,
        unmatched: rewriter.unmatched,
        reformatted: rewriter.reformatted,
        olm_bundles: rewriter.olm_bundles,
    })
}

/// Works through the documents of one file. Its last four fields are those of [`RewrittenFile`].
struct Rewriter<'a> {
    file: &'a ManifestFile,
    action: Action<'a>,
    selectors: &'a [String],
    /// The ServiceAccounts and LimitRanges of this file.
    admission_objects: Vec<Value>,
    workloads: Vec<WorkloadReport>,
    unmatched: Vec<String>,
    reformatted: Vec<usize>,
    olm_bundles: Vec<usize>,
}

impl Rewriter<'_> {
    /// Applies the action to the workloads of one document. Returns its new value, if it has one.
    fn change_workloads(&mut self, manifest: &Manifest) -> Option<Value> {
        let mut changed_document = None;
        for object in objects_in(&manifest.value) {
            if object.kind == "ClusterServiceVersion" && matches!(self.action, Action::Inject(..)) {
                let line = self.file.line_at(manifest.offset_of(&object.pointer));
                self.olm_bundles.push(line);
            }
            let Some(pod_pointer) = object.pod_pointer() else {
                continue;
            };
            if !self.is_selected(&object) {
                continue;
            }
            self.unmatched.retain(|selector| !object.is_named(selector));

            // A built-in kind that lacks its template gets null here, which `inject` refuses.
            let original = object.value.pointer(pod_pointer).unwrap_or(&Value::Null);
            let mut pod = original.clone();
            let outcome = self.change_pod(&object, &mut pod);
            if let Outcome::Changed(_) = outcome {
                let document = changed_document.get_or_insert_with(|| manifest.value.clone());
                let place = document.pointer_mut(&format!("{}{pod_pointer}", object.pointer));
                *place.expect("only a pod that exists can change") = pod;
            }
            self.workloads.push(WorkloadReport {
                line: self.file.line_at(manifest.offset_of(&object.pointer)),
                kind: object.kind.to_owned(),
                name: object.name().to_owned(),
                outcome,
            });
        }
        changed_document
    }

    fn is_selected(&self, object: &ManifestObject) -> bool {
        let mut selectors = self.selectors.iter();
        self.selectors.is_empty() || selectors.any(|selector| object.is_named(selector))
    }

    fn change_pod(&self, workload: &ManifestObject, pod: &mut Value) -> Outcome {
        // A workload that the user has named is never skipped.
        if self.selectors.is_empty()
            && let Some(reason) = self.action.reason_to_skip(workload, pod)
        {
            return Outcome::Skipped(reason);
        }
        self.action.apply(workload, pod, &self.admission_objects)
    }

    /// Returns the text of a document whose value has become `changed`.
    fn write(&mut self, manifest: &Manifest, changed: &Value) -> Result<String, ManifestError> {
        let start = manifest.range.start;
        match manifest.yaml.rewrite(changed) {
            Some(Rewritten::InPlace(text)) => Ok(text),
            Some(Rewritten::Reformatted(text)) => {
                self.reformatted.push(self.file.line_at(start));
                Ok(text)
            }
            None => Err(self.file.error_at(start, DocumentError::CannotWrite)),
        }
    }
}
