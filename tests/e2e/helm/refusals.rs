//! Each bad chart is told its cause, and changes nothing that runs.

use super::*;

fn config(metadata: &str, value: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{{metadata}}}, data: {{key: '{value}'}}}}")
}

#[test]
fn bad_charts_are_refused_and_the_incumbent_is_untouched() -> Result<()> {
    shared("refused", async |s| {
        let v1 = s.roll_out(&s.chart("1.0.0", &shop(&[])?, json!({}))?, 2).await?;
        s.kubectl("eu-1", "create configmap theirs", &Value::Null).await?;
        s.kubectl("eu-1", "label configmap theirs shipper-app=cart", &Value::Null).await?;
        let objects =
            "deployments,configmaps,services,pods {.items[*].metadata['name','generation']}{.items[*].data}";
        let before = s.read(objects).await?;

        let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide}}";
        let idle = "{apiVersion: v1, kind: Service, metadata: {name: idle}, spec: {selector: {app: typo}, ports: [{port: 1}]}}";
        let spin = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}";
        let swell = "{{ $s := \"x\" }}{{ range until 40 }}{{ $s = print $s $s }}{{ end }}";
        let mut moved_port = shop(&[])?;
        for (old, new) in
            [("http,", "web,"), ("ort: http}", "ort: web}"), ("containerPort: 80", "containerPort: 81")]
        {
            moved_port.values_mut().for_each(|text| *text = text.replace(old, new));
        }
        let cases = [
            (
                shop(&[&config("name: stray, namespace: default", "")])?,
                "in the namespace \"default\"; `kubectl get installationtarget",
            ),
            (shop(&[role])?, "at the cluster scope; `kubectl get installationtarget"),
            (shop(&[&config("name: theirs", "")])?, "belongs to the Application \"cart\""),
            (shop(&[&config("name: Not_A_Name", "")])?, "metadata.name: Invalid value"),
            (shop(&[idle])?, "Service \"idle\" matches no pod"),
            (moved_port, "give that containerPort one name in both"),
            (
                shop(&[&config("name: a", "{{ lookup \"v1\" \"Secret\" \"kube-system\" \"a\" }}")])?,
                "forbidden",
            ),
            (
                [
                    ("values.yaml".into(), "greeting: 1".into()),
                    ("values.schema.json".into(), r#"{"required": ["size"]}"#.into()),
                ]
                .into(),
                "missing property 'size'",
            ),
            (
                shop(&[
                    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nlist:\n{{ repeat 100001 \"- a: 1\\n\" }}",
                ])?,
                "limit of 100000 maps",
            ),
            (shop(&[spin])?, "takes too long to render"),
            (shop(&[swell])?, "takes too much memory"),
            ([("big".into(), "0".repeat(101 << 20))].into(), "more than the limit of 100 MiB"),
        ];
        for (index, (files, cause)) in cases.iter().enumerate() {
            let release =
                s.release(&s.chart(&format!("2.0.{index}"), files, json!({"greeting": "new"}))?).await?;
            s.release_says(&release, &["Stalled True", cause]).await?;
            assert_eq!(s.read(objects).await?, before, "{cause}");
        }
        s.stands_in(EU, &[(&v1, 6, 4)]).await?;
        // Every later restart would render them all again.
        Ok(delete(&s.applications, "hello").await?)
    })
}

#[test]
fn the_longest_name_is_shortened_for_every_object() -> Result<()> {
    shared("long", async |s| {
        let s = s.neighbour(&s.ns, &"n".repeat(63));
        let release = s.roll_out(&s.chart("0.1.0", &s.starter().await?, json!({}))?, 2).await?;
        s.stands_in(EU, &[(&release, 1, 1)]).await.map(drop)
    })
}
