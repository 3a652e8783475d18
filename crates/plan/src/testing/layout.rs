//! The layout shows the design only as long as the imports keep to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// By module path, without what only tests compile.
type Sources = BTreeMap<Vec<String>, String>;

fn read(folder: &Path, module: &[String], sources: &mut Sources) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        let own = if name == "mod" || name == "lib" {
            module.to_vec()
        } else {
            [module, std::slice::from_ref(&name)].concat()
        };
        if name.starts_with("test") {
            continue;
        } else if path.is_dir() {
            read(&path, &own, sources);
        } else {
            sources.insert(own, std::fs::read_to_string(&path).unwrap());
        }
    }
}

/// The modules that a file names, in `use` or anywhere else.
fn imports(module: &[String], sources: &Sources) -> BTreeSet<Vec<String>> {
    let code = sources[module].split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let code = String::from_iter(
        code.lines().filter(|line| !line.trim_start().starts_with("//")).map(|line| format!("{line} ")),
    );
    let mut found = BTreeSet::new();
    for (start, base) in
        [("crate::", &[][..]), ("super::", &module[..module.len().saturating_sub(1)]), ("self::", module)]
    {
        for rest in code.split(start).skip(1) {
            let end =
                rest.find(|it: char| !it.is_alphanumeric() && it != '_' && it != ':').unwrap_or(rest.len());
            let group = rest[end..].strip_prefix('{').and_then(|it| it.split('}').next()).unwrap_or_default();
            for item in group.split(',') {
                let text = format!("{}{}", &rest[..end], item.trim());
                let mut path = Vec::from_iter(base.iter().cloned().chain(text.split("::").map(String::from)));
                while !sources.contains_key(&path) {
                    path.pop();
                }
                found.insert(path);
            }
        }
    }
    // The root only names its modules and the type of times.
    found.into_iter().filter(|it| it != module && !it.is_empty()).collect()
}

fn faults(sources: &Sources) -> Vec<String> {
    let graph = BTreeMap::from_iter(sources.keys().map(|module| (module, imports(module, sources))));
    let mut faults = Vec::new();
    for (module, imported) in &graph {
        for other in imported {
            let shared = module.iter().zip(other).take_while(|(a, b)| a == b).count();
            let place =
                |path: &[String]| sources[&module[..shared]].find(&format!("mod {};", path.get(shared)?));
            if (shared == 0 || module[..shared] == ["management"]) && place(module) < place(other) {
                faults.push(format!("{} imports {}, which comes later", module.join("::"), other.join("::")));
            }
        }
        let (mut reached, mut open) = (BTreeSet::new(), Vec::from_iter(imported));
        while let Some(next) = open.pop() {
            open.extend(reached.insert(next).then(|| &graph[next]).into_iter().flatten());
        }
        if reached.contains(module) {
            faults.push(format!("{} is part of a cycle", module.join("::")));
        }
    }
    faults
}

#[test]
fn folders_import_only_those_before_them_and_no_files_import_each_other() {
    let mut sources = Sources::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources);
    assert_eq!(faults(&sources), [""; 0]);

    let known = ["management", "observe", "known"].map(String::from).to_vec();
    sources.get_mut(&known).unwrap().insert_str(0, "use crate::management::state::inputs::{A, B};\n");
    let found = faults(&sources).join("\n");
    assert!(found.contains("known imports management::state::inputs, which comes later"), "{found}");
    assert!(found.contains("known is part of a cycle"), "{found}");
}
